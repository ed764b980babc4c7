"""Take a source's URL apart."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from confold._errors import InvalidSourceError

_SCHEME = r"([A-Za-z][A-Za-z0-9+.-]*)://"
# The second form is a password that holds a slash, where the first would see a host and a port.
_CREDENTIALS = r"\A(?!arn:)(?:[^/?@]*+@|[^/?@:\[]*+:(?![0-9]*+(?:[/?]|\Z))[^@]*+@)+"
_SENSITIVE = r"(?i)pass|secret|token|credential|key|sig|pwd"
_WEB = ("http", "https")


class Url(NamedTuple):
    scheme: str
    path: str
    """What is between `://` and the query, percent-decoded."""
    options: dict[str, str]
    shown: str
    """The URL without anything that could be a credential."""


def parse_url(url: str) -> Url:
    """Split a URL. Text with no scheme is a file's path, taken literally.

    >>> parse_url("vault://kv/my%20app?version=3")[:3]
    ('vault', 'kv/my app', {'version': '3'})
    >>> parse_url("https://me:pw@host/app.yaml?sig=x").shown
    'https://host/app.yaml'
    """
    if not url.strip() or "\0" in url:
        raise InvalidSourceError(
            "a source's URL is blank, or has a NUL character. Give a path or URL."
        )
    if "://" not in url:
        return Url("file", url, {}, url)
    prefix = re.match(_SCHEME, url)
    if not prefix:
        raise InvalidSourceError("a source's URL has something odd before its ://. Remove it.")
    scheme = prefix[1].lower()
    rest = url[prefix.end() :]
    public, _, query = re.sub(_CREDENTIALS, "", rest).partition("?")
    shown = f"{scheme}://{public}"
    if scheme in _WEB:
        # There the query belongs to the server, and often holds a signature.
        return Url(scheme, unquote(public), {}, shown.partition("#")[0])
    # Elsewhere an @ with no password before it can be part of a name: it is read, but not shown.
    start = rest.removesuffix(f"?{query}").removesuffix(public)
    path = public if ":" in start else start + public
    pairs = parse_qsl(query, keep_blank_values=True)
    if len(dict(pairs)) < len(pairs):
        raise InvalidSourceError(f"{shown} gives an option twice. Remove one.", source=shown)
    harmless = [f"{k}={v}" for k, v in pairs if v and not re.search(_SENSITIVE, k) and "@" not in v]
    shown += f"?{'&'.join(harmless)}" if harmless else ""
    return Url(scheme, unquote(path), dict(pairs), shown)
