"""Call one AWS service on behalf of one source."""

import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, ClassVar

from botocore import xform_name
from botocore.exceptions import ClientError

import confold
from confold_aws.clients import Clients
from confold_aws.errors import EXPIRED, Operation, Refusal, code_of, explained
from confold_aws.options import Options, address, options_of

Reply = dict[str, Any]


class AwsBackend(confold.Backend):
    service: ClassVar[str]
    """Botocore's name for it."""
    page_token: ClassVar[tuple[str, str]] = ("NextToken", "NextToken")
    """What a page calls its token, and what the next request does."""

    known_options: Collection[str] = Options._fields
    store_options = Options._fields
    loggers = ("botocore", "urllib3")

    def __init__(self, source: confold.Source) -> None:
        self._options = options_of(source)
        self.address = address()

    def interpret(self, refusal: Refusal) -> Exception | None:
        """Return the error for a refusal that is peculiar to this service."""
        return None

    def call(
        self, request: confold.Request, operation: Operation, subject: str, **parameters: Any
    ) -> Reply:
        """Make one call, with no retry. `subject` is what errors say was asked for."""
        clients = request.shared((Clients, self._options), partial(Clients, self._options))
        method = xform_name(operation.name)
        with explained(operation, subject, self.interpret):
            client = clients.get(self.service, request)
            try:
                reply: Reply = getattr(client, method)(**parameters)
            except ClientError as error:
                if code_of(error) not in EXPIRED:
                    raise
                # Botocore reads the credentials file once, and a helper may have renewed it since.
                clients.expire(client)
                reply = getattr(clients.get(self.service, request), method)(**parameters)
        if operation.proof not in reply:
            raise confold.UnavailableError(
                f"the reply is not one that {self.service} gives. Check the endpoint and any proxy."
            )
        return reply

    def pages(
        self, request: confold.Request, operation: Operation, subject: str, **parameters: Any
    ) -> Iterator[Reply]:
        """Yield every page of a listing. Each is retried by itself, so throttling loses none."""
        given, taken = self.page_token
        while time.monotonic() < request.deadline:
            page = request.retry(partial(self.call, request, operation, subject, **parameters))
            yield page
            # An empty page is not the end: only the lack of a token is.
            if not page.get(given):
                return
            parameters[taken] = page[given]
        raise confold.UnavailableError(f"listing {subject} took too long. Raise `timeout`.")
