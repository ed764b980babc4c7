"""Undo and redo an object's Content-Encoding, which botocore leaves alone."""

import gzip
import io
import zlib
from typing import Any

import confold

_GZIP = {"gzip", "x-gzip"}
# Any other word is ignored, since uploaders often put a character set there.
_UNREADABLE = {"br", "compress", "deflate", "zstd"}


def decoded(request: confold.Request, body: Any, encoding: str, url: str) -> bytes:
    """Read a body. The size limit holds both before and after it is decompressed."""
    if unreadable := _codings(encoding) & _UNREADABLE:
        raise confold.InvalidSourceError(
            f"{url} is compressed with {min(unreadable)}. Store it plain, or with gzip."
        )
    try:
        data = request.take(body)
        if _codings(encoding) & _GZIP:
            return request.take(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise confold.ParseError(
            f"{url} has Content-Encoding gzip, but is not valid gzip. Upload it again."
        ) from None
    except confold.LimitError as error:
        raise confold.LimitError(f"{url}: {error}") from None
    return data


def encoded(data: bytes, encoding: str) -> bytes:
    return gzip.compress(data, mtime=0) if _codings(encoding) & _GZIP else data


def _codings(encoding: str) -> set[str]:
    return {word.strip() for word in encoding.lower().split(",")}
