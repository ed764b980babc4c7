"""Replace an object's bytes and nothing else about it, unless it changed since it was read."""

from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import confold
from confold_s3.bucket import Bucket, conflict
from confold_s3.encoding import encoded

_KEPT = (
    "BucketKeyEnabled",
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Expires",
    "Metadata",
    "SSEKMSKeyId",
    "ServerSideEncryption",
    "StorageClass",
    "WebsiteRedirectLocation",
)
"""What a PUT drops unless it is sent again."""


def replace(
    bucket: Bucket, request: confold.Request, key: str, etag: str | None, data: bytes
) -> None:
    """Write over the object that has `etag`, or create one if that is None."""
    try:
        settings = {"IfNoneMatch": "*"}
        if etag is not None:
            settings = request.retry(partial(_settings, bucket, request, key, etag))
        body = encoded(data, settings.get("ContentEncoding", ""))
        try:
            bucket.put(request, key, Body=body, **settings)
        except confold.TLSError:
            raise
        except confold.UnavailableError as error:
            _require_written(bucket, request, key, etag, data, error)
    except confold.NotFoundError:
        raise conflict(bucket.url(key)) from None


def _settings(bucket: Bucket, request: confold.Request, key: str, etag: str) -> dict[str, Any]:
    # Read again: settings can change under one ETag, and MinIO lets If-Match revive a deleted key.
    current = bucket.get(request, key)
    if current.etag != etag:
        raise conflict(bucket.url(key))
    settings = {name: current.reply[name] for name in _KEPT if current.reply.get(name)}
    # Always asked for, since a GET hides that there are tags from one who may not read them.
    if tags := bucket.tags(request, key):
        settings["Tagging"] = urlencode(tags, quote_via=quote)
    return {**settings, "IfMatch": etag}


def _require_written(
    bucket: Bucket,
    request: confold.Request,
    key: str,
    etag: str | None,
    data: bytes,
    error: confold.UnavailableError,
) -> None:
    """Find out what became of a PUT that got no clear answer. Sending it again would not tell."""
    try:
        current = request.retry(partial(bucket.find, request, key))
    except confold.ConfigError:
        raise confold.UnavailableError(
            f"{error} The write may have happened: read the object before you repeat it."
        ) from None
    if current and current.data == data:
        return
    if (current and current.etag) == etag:
        raise confold.UnavailableError(f"{error} The object was unchanged just afterwards.")
    raise conflict(bucket.url(key))
