"""Make HTTP requests for a backend, and raise confold's errors when they fail.

Any backend may use it:

    reply = transport.connect(request).send(request, url, credentials={"X-Token": token})
    if reply.status != 200:
        raise transport.error_for(reply.status, reply.headers)

Set the backend's `loggers` to `transport.LOGGERS`. No cookie is kept and `~/.netrc` is never read.
"""

import errno
import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3.util import Url, parse_url

import confold
from confold_http import sockets
from confold_http.connections import Connections
from confold_http.pauses import Pause, retry_after
from confold_http.trust import Trust

__all__ = ["LOGGERS", "Reply", "Transport", "Trust", "connect", "error_for", "server_url"]

LOGGERS = ("urllib3",)
"""At DEBUG it logs each URL, with the query."""

_HEADERS = {"User-Agent": "confold", "Accept": "*/*", "Accept-Encoding": "gzip"}
_PORTS = {"http": 80, "https": 443}
_MOST_REDIRECTS = 10
_LONGEST_LINE = 32 * 1024 * 1024
_STREAM_MARGIN = 1.0
"""Seconds before the deadline at which a stream ends, so that its reader can still answer."""
_REPEATING_REDIRECTS = (307, 308)
_REDIRECTS = (301, 302, 303, *_REPEATING_REDIRECTS)
_FAULTS = (OSError, confold.ParseError, urllib3.exceptions.HTTPError)
_HANG_UPS = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


class Reply(NamedTuple):
    """A whole reply, of any status."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    """Decompressed, and within the limit for a document."""
    url: str
    """Where it came from, after redirects. The query may hold a credential."""

    def __repr__(self) -> str:
        return f"Reply({self.status})"


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class _Outgoing(NamedTuple):
    method: str
    url: Url
    headers: dict[str, str]
    body: bytes | None


class Transport:
    """Kept-alive connections that any number of threads may use. `connect` returns one."""

    def __init__(self, size: int, trust: Trust, via: str | None = None) -> None:
        self._connections = Connections(size, trust, via)
        self._pauses: dict[_Origin, Pause] = {}

    def send(
        self,
        request: confold.Request,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        credentials: Mapping[str, str] | None = None,
        body: bytes | None = None,
        roam: bool = False,
        timeout: float | None = None,
        raw: bool = False,
    ) -> Reply:
        """Return the reply, whatever its status, or raise if there is no whole one.

        `credentials` are headers that never leave the origin of `url`, and nor does a `body`.
        A redirect to another origin is an error, unless `roam` lets it be followed without them.
        `timeout` limits each wait to less than the time that the source has left.
        `raw` leaves the body as it came, whatever its Content-Encoding.
        """
        try:
            origin = _origin(parts := parse_url(url))
            for _ in range(_MOST_REDIRECTS + 1):
                outgoing = _prepared(parts, method, headers, credentials, body)
                with self._exchange(request, outgoing, origin, timeout) as response:
                    reply = _whole(request, response, url, raw)
                followed = _REDIRECTS if method == "GET" else _REPEATING_REDIRECTS
                if reply.status not in followed or "Location" not in reply.headers:
                    return reply
                url = urljoin(url, reply.headers["Location"])
                if (target := _origin(parts := parse_url(url))) != origin:
                    _require_safe_move(origin, target, roam and body is None)
                    origin, credentials = target, None
        except (ValueError, *_FAULTS) as fault:
            raise _explained(fault) from None
        raise confold.InvalidSourceError(
            f"it redirects more than {_MOST_REDIRECTS} times. Give the final URL."
        )

    @contextmanager
    def stream(
        self,
        request: confold.Request,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        credentials: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Iterator[tuple[Reply, Iterator[bytes]]]:
        """Yield a reply that has no end, such as a watch's, and its lines as they arrive.

        The lines stop shortly before the request's deadline, and raise if the server stops first.
        A reply other than 200 comes whole, with no lines. No redirect is followed.
        """
        headers = {**(headers or {}), "Accept-Encoding": "identity"}
        with ExitStack() as stack:
            try:
                origin = _origin(parts := parse_url(url))
                outgoing = _prepared(parts, method, headers, credentials, body)
                response = stack.enter_context(self._exchange(request, outgoing, origin))
                if response.status == 200:
                    opened = Reply(200, response.headers, b"", url), _lines(request, response)
                else:
                    opened = _whole(request, response, url), iter(())
            except (ValueError, *_FAULTS) as fault:
                raise _explained(fault) from None
            yield opened

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def _exchange(
        self,
        request: confold.Request,
        outgoing: _Outgoing,
        origin: _Origin,
        timeout: float | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        pause = self._pauses.get(origin) or self._pauses.setdefault(origin, Pause())
        pause.sit_out(request)
        with sockets.on_behalf_of(request):
            response = self._connections.open(*outgoing, timeout or request.remaining())
            try:
                if response.status in (429, 503):
                    pause.extend(retry_after(response.headers))
                yield response
            finally:
                response.close()  # Only a reply that was not read to its end has a connection.
                response.release_conn()


def connect(
    request: confold.Request, trust: Trust | None = None, via: str | None = None
) -> Transport:
    """Return the transport that this load's or `Store`'s sources share. The core closes it.

    `via` is the proxy, or the `unix://` socket, that every request goes through.
    """
    way = trust or Trust(), via
    return request.shared((Transport, *way), lambda: Transport(request.concurrency, *way))


def server_url(url: str) -> str | None:
    """Return a server's URL with no final slash, or None if it is malformed or holds credentials.

    >>> server_url("https://host:2379/"), server_url("https://me@host"), server_url("unix:///run/x")
    ('https://host:2379', None, None)
    """
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = not (parts.query or parts.fragment or "@" in parts.netloc)
        if plain and parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            return parts.geturl().rstrip("/")
    return None


def error_for(status: int, headers: Mapping[str, str] | None = None) -> confold.ConfigError:
    """Return the error that an unwelcome status usually stands for.

    >>> [error_for(status).reason for status in (404, 403, 503, 400)]
    ['not_found', 'denied', 'unavailable', 'invalid_source']
    """
    said = f"the server answered {status}"
    if status in (404, 410):
        return confold.NotFoundError(f"{said}. Check the URL, or make the source `optional`.")
    if status == 407:  # The store itself refused nothing, so its cache entry stays.
        return confold.NoCredentialsError(
            "the proxy answered 407. Check the user and password in the proxy's URL."
        )
    if status in (401, 403):
        return confold.DeniedError(f"{said}. Check the credentials, and their right to this URL.")
    error: confold.UnavailableError
    if status == 429:
        error = confold.ThrottledError(f"{said}, too many requests. Raise its quota, or `timeout`.")
    elif status == 408 or status >= 500:
        error = confold.UnavailableError(f"{said}. Check its health, and try again.")
    else:
        return confold.InvalidSourceError(f"{said}. Check the URL and the source's options.")
    error.retry_after = retry_after(headers or {})
    return error


def _prepared(
    url: Url,
    method: str,
    headers: Mapping[str, str] | None,
    credentials: Mapping[str, str] | None,
    body: bytes | None,
) -> _Outgoing:
    if not all(text.isascii() and text.isprintable() for text in (credentials or {}).values()):
        raise confold.NoCredentialsError(
            "the token has a line break or another character that HTTP cannot carry. "
            "Check where it is set."
        )
    given = [*_HEADERS.items(), *(headers or {}).items(), *(credentials or {}).items()]
    last_in_any_case = {name.lower(): (name, value) for name, value in given}
    return _Outgoing(method, url, dict(last_in_any_case.values()), body)


def _whole(
    request: confold.Request, response: urllib3.BaseHTTPResponse, url: str, raw: bool = False
) -> Reply:
    # Unlike urllib3, `take` notices when the compressed stream is cut off.
    zipped = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
    response.decode_content = not (zipped or raw)
    body = request.take(response, gzipped=zipped and not raw)
    return Reply(response.status, response.headers, body, url)


def _lines(request: confold.Request, raw: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    pending = b""
    while (seconds := request.remaining() - _STREAM_MARGIN) > 0:
        try:
            if connected := getattr(raw.connection, "sock", None):
                connected.settimeout(seconds)
            chunk = raw.read1(65536)
        except urllib3.exceptions.ReadTimeoutError:
            return
        except _FAULTS as fault:
            raise _explained(fault) from None
        if not chunk:
            raise confold.UnavailableError("the server ended the stream. Check its health.")
        *lines, pending = (pending + chunk).split(b"\n")
        yield from lines
        if len(pending) > _LONGEST_LINE:
            raise confold.LimitError("a line of the reply is over 32 MiB. Check the address.")


def _origin(url: Url) -> _Origin:
    if url.scheme not in _PORTS or not url.host:
        raise ValueError
    return _Origin(url.scheme, url.host, url.port or _PORTS[url.scheme])


def _require_safe_move(origin: _Origin, target: _Origin, roam: bool) -> None:
    if (origin.scheme, target.scheme) == ("https", "http"):
        raise confold.TLSError(
            "it redirects from https to http, where anyone on the way could change the reply. "
            "Fix the redirect."
        )
    if not roam:
        raise confold.UnavailableError(
            "it redirects to another server, which is not given the credentials. "
            "Use the address of the server that answers."
        )


def _explained(fault: Exception) -> confold.ConfigError:
    """Return our own words for a library's exception, whose message can hold a URL or a token."""
    causes: list[BaseException] = [fault]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    # urllib3 does not always chain the error that it wraps.
    causes += [arg for cause in causes for arg in cause.args if isinstance(arg, BaseException)]

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if any(getattr(cause, "errno", None) in (errno.EMFILE, errno.ENFILE) for cause in causes):
        # Like a quota, this passes: the requests that did get a connection will hand it on.
        return confold.ThrottledError("there are too many open files. Raise `ulimit -n`.")
    if caused_by(ssl.SSLCertVerificationError):
        return confold.TLSError(
            "the server's TLS certificate is not trusted. "
            "Check its host name and expiry, and give the CA bundle that signed it."
        )
    if isinstance(fault, urllib3.exceptions.SSLError):
        if not caused_by(*_HANG_UPS):
            return confold.TLSError(
                "TLS failed. Check that the server speaks https on that port, "
                "and whether it wants a client certificate."
            )
    elif isinstance(fault, ValueError):
        return confold.InvalidSourceError(
            "its URL, a redirect or the proxy is not a valid http:// or https:// address. Check it."
        )
    # http.client gives the proxy's answer to CONNECT only as text.
    if any(str(cause).startswith("Tunnel connection failed: 407") for cause in causes):
        return error_for(407)
    if isinstance(fault, urllib3.exceptions.ProxyError):
        return confold.UnavailableError(
            "the proxy failed. Check HTTPS_PROXY and NO_PROXY, or the store's own setting for one."
        )
    if caused_by(urllib3.exceptions.NewConnectionError):
        return confold.UnavailableError(
            "no connection to the server. Check its address, and that it is running."
        )
    if caused_by(TimeoutError):
        return confold.UnavailableError(
            "no answer in time. Check its address and the network, or raise `timeout`."
        )
    return confold.UnavailableError("the reply was cut off or garbled. Check the server.")
