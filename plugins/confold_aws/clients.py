"""Log in to AWS once for each set of options, and keep its clients."""

import threading
from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    CredentialProvider,
    CredentialResolver,
    DeferredRefreshableCredentials,
)
from botocore.exceptions import BotoCoreError, NoCredentialsError
from botocore.loaders import create_loader

import confold
from confold_aws.connections import disconnect, load_certificates_once
from confold_aws.options import Options
from confold_aws.timestamps import parse_timestamp

# The service models take most of a first client's time, and hold no connection or credential.
_loader = cache(create_loader)


class Clients:
    """Threads may share a client but not a session, so each is built under a lock."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._session: Any = None
        self._clients: dict[tuple[str, float], Any] = {}

    def get(self, service: str, request: confold.Request) -> Any:
        # A client's timeouts are fixed, so a patient source cannot use an impatient one's.
        key = service, request.source.timeout
        with self._lock:
            if key not in self._clients:
                self._session = self._session or _log_in(self._options, _config(request))
                self._clients[key] = self._create(service, _config(request))
            return self._clients[key]

    def expire(self, client: Any) -> None:
        """Look for credentials afresh, unless another thread has since `client` was built."""
        with self._lock:
            if client in self._clients.values():
                # Not closed, since other threads may be in the middle of a request.
                self._clients, self._session = {}, None

    def close(self) -> None:
        for client in list(self._clients.values()):
            disconnect(client)

    def _create(self, service: str, config: Any) -> Any:
        endpoint_url = self._options.endpoint_url
        try:
            client = self._session.create_client(service, endpoint_url=endpoint_url, config=config)
        except BotoCoreError:
            raise
        except ValueError:
            raise confold.InvalidSourceError(
                "the endpoint is malformed. Write `endpoint_url` or AWS_ENDPOINT_URL as "
                "https://host:port."
            ) from None
        load_certificates_once(client)
        return client


def _config(request: confold.Request) -> Any:
    return Config(
        connect_timeout=request.source.timeout / 3,  # Leaves time to try another address.
        read_timeout=request.source.timeout,
        # The core retries, and knows the deadline. `max_attempts=1` would send two requests.
        retries={"mode": "standard", "total_max_attempts": 1},
        max_pool_connections=request.concurrency,
    )


def _log_in(options: Options, config: Any) -> Any:
    """Return a session that has credentials."""
    session = _session(options, config)
    _require_credentials(session)
    if not options.role_arn:
        return session
    assumed = _session(options, config)
    provider = _Role(session, options.role_arn)
    assumed.register_component("credential_provider", CredentialResolver([provider]))
    return assumed


def _session(options: Options, config: Any) -> Any:
    session = botocore.session.Session(profile=options.profile)
    session.register_component("data_loader", _loader(session.get_config_variable("data_path")))
    session.set_default_client_config(config)  # For the clients that fetch credentials.
    parsers = session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=parse_timestamp)
    if options.region:
        session.set_config_variable("region", options.region)
    return session


def _require_credentials(session: Any) -> None:
    try:
        credentials = session.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        keys = credentials.get_frozen_credentials()
    except BotoCoreError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError):
        # What botocore lets through for a missing token file, a broken process or an old expiry.
        raise confold.DeniedError(
            "the AWS credentials cannot be loaded, or have expired. Check the profile's "
            "`credential_process` or token file, or log in again."
        ) from None
    if not "".join(filter(None, keys)).isprintable():
        raise confold.DeniedError("the AWS credentials hold a line break or tab. Remove it.")


class _Role(CredentialProvider):  # type: ignore[misc]  # botocore ships no types
    """Assumes a role at the first request, and again before its credentials expire."""

    METHOD = "assume-role"

    def __init__(self, session: Any, role_arn: str) -> None:
        self._fetcher = AssumeRoleCredentialFetcher(
            session.create_client,
            session.get_credentials(),
            role_arn,
            extra_args={"RoleSessionName": "confold"},
        )

    def load(self) -> Any:
        return DeferredRefreshableCredentials(self._fetcher.fetch_credentials, self.METHOD)
