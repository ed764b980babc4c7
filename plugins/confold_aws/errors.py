"""Turn botocore's errors into confold's, without repeating their messages, which hold values."""

import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import urllib3.exceptions
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

import confold

EXPIRED = frozenset({"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"})
_BAD_CREDENTIALS = EXPIRED | {
    "IncompleteSignature",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "RequestExpired",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_THROTTLED = re.compile(r"Throttl|SlowDown|TooManyRequests|RequestLimitExceeded")
_TRANSIENT = re.compile(r"Internal|RequestTimeout|ServiceUnavailable|IDPCommunicationError")
_DENIED = re.compile(r"AccessDenied|NotAuthorized|DecryptionFailure|InvalidKeyId|KMS\.")

_FAULTS: list[tuple[Any, type[confold.ConfigError], str]] = [
    (
        (boto.ConnectionError, boto.ReadTimeoutError),
        confold.UnavailableError,
        "the server cannot be reached. Check the network, the region and the endpoint.",
    ),
    (
        (
            boto.HTTPClientError,
            boto.IncompleteReadError,
            boto.FlexibleChecksumError,
            ResponseParserError,
            urllib3.exceptions.HTTPError,
        ),
        confold.UnavailableError,
        "the reply was cut off or garbled. Check the network and the endpoint.",
    ),
    (
        (boto.NoCredentialsError, boto.PartialCredentialsError),
        confold.DeniedError,
        "there are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "name a `profile`, or give this machine a role.",
    ),
    (
        (boto.CredentialRetrievalError, boto.TokenRetrievalError, boto.SSOError),
        confold.DeniedError,
        "the AWS credentials cannot be fetched. Log in again, as with `aws sso login`.",
    ),
    (
        (boto.NoRegionError, boto.InvalidRegionError),
        confold.InvalidSourceError,
        "it has no valid AWS region. Set AWS_REGION or the option `region`, such as eu-west-1.",
    ),
    (
        boto.ProfileNotFound,
        confold.InvalidSourceError,
        "there is no such AWS profile. Check the option `profile`, AWS_PROFILE and ~/.aws/config.",
    ),
    (
        boto.ParamValidationError,
        confold.InvalidSourceError,
        "AWS does not allow such a name. Check the URL.",
    ),
]


class Operation(NamedTuple):
    """One call of an AWS API."""

    name: str
    proof: str
    """A field of every real reply. Botocore takes a stranger's 200 for an empty answer."""
    rights: str
    """What to grant if it is denied."""


class Refusal(NamedTuple):
    """An error that the service answered with."""

    operation: Operation
    subject: str
    """The object, parameter, secret or prefix that was asked for."""
    status: int
    code: str
    message: str
    """To tell causes apart, and never to show."""

    @property
    def label(self) -> str:
        return (
            self.code if re.fullmatch(r"[A-Z][A-Za-z.]{2,60}", self.code) else f"HTTP {self.status}"
        )


@contextmanager
def explained(
    operation: Operation,
    subject: str,
    interpret: Callable[[Refusal], Exception | None] = lambda refusal: None,
) -> Iterator[None]:
    """Raise confold's error for botocore's. `interpret` knows the codes of one service."""
    try:
        yield
    except boto.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        message = str(error.response.get("Error", {}).get("Message"))
        refusal = Refusal(operation, subject, status, code_of(error), message)
        # Fetching credentials has its own "not found", which `optional` must not forgive.
        if error.operation_name != operation.name:
            raise _outage(refusal) or _no_login(refusal) from None
        raise interpret(refusal) or _outage(refusal) or _rejection(refusal) from None
    except (boto.BotoCoreError, ResponseParserError, urllib3.exceptions.HTTPError) as error:
        raise _fault(error) from None


def code_of(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _outage(refusal: Refusal) -> confold.ConfigError | None:
    if refusal.status == 429 or _THROTTLED.search(refusal.code):
        return confold.ThrottledError(
            f"AWS is throttling requests ({refusal.label}). Read less often, or raise `timeout`."
        )
    if refusal.status >= 500 or refusal.status == 408 or _TRANSIENT.match(refusal.code):
        return confold.UnavailableError(f"the server failed ({refusal.label}). Try again later.")
    return None


def _no_login(refusal: Refusal) -> confold.ConfigError:
    return confold.DeniedError(
        f"the role cannot be assumed ({refusal.label}). Check `role_arn` or the profile, the "
        "role's trust policy, and that the credentials are current and allow sts:AssumeRole."
    )


def _rejection(refusal: Refusal) -> confold.ConfigError:
    if refusal.code in _BAD_CREDENTIALS:
        return confold.DeniedError(
            f"the AWS credentials were refused ({refusal.label}). "
            "Check them and this machine's clock, or log in again."
        )
    if refusal.status in (401, 403) or _DENIED.match(refusal.code):
        return confold.DeniedError(
            f"access to {refusal.subject} is denied ({refusal.label}). "
            f"Grant {refusal.operation.rights}."
        )
    return confold.InvalidSourceError(
        f"the request for {refusal.subject} was rejected ({refusal.label}). "
        "Check the URL, the region and the endpoint."
    )


def _fault(error: Exception) -> confold.ConfigError:
    if isinstance(error, boto.SSLError) and not _hung_up(error):
        return confold.TLSError(
            "the TLS connection cannot be trusted. Check the endpoint, or set AWS_CA_BUNDLE."
        )
    for classes, kind, message in _FAULTS:
        if isinstance(error, classes):
            return kind(message)
    return confold.InvalidSourceError(
        f"the AWS settings cannot be used ({type(error).__name__}). "
        "Check the source's options, the AWS_ variables and ~/.aws/config."
    )


def _hung_up(error: Any) -> bool:
    """Tell a dropped connection, which is an outage, from a server that is not to be trusted."""
    causes = getattr(error.kwargs.get("error"), "args", ())
    return any(isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError) for cause in causes)
