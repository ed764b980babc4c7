"""Read and write S3 objects: `s3://bucket/app.yaml` or `s3://bucket/conf.d/`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import confold
from confold_s3.bucket import Bucket, Stored
from confold_s3.writing import replace


class S3(Bucket):
    """Each document's `state` is its key and its ETag."""

    def __init__(self, source: confold.Source) -> None:
        bucket, _, self._key = source.path.partition("/")
        super().__init__(source, bucket)
        self._is_prefix = not self._key or self._key.endswith("/")

    def read(self, request: confold.Request) -> list[confold.Document]:
        if not self._is_prefix:
            return [self._document(request, self._key, self.get(request, self._key))]
        keys = [key for key, _ in self._listed(request)]
        # One that was deleted since the listing is skipped.
        found = zip(keys, request.map(partial(self.find, request), keys), strict=True)
        documents = [self._document(request, key, stored) for key, stored in found if stored]
        if not documents:
            raise confold.NotFoundError(
                "no object of a known format is under this prefix. "
                "Check it, set `format`, or make the source `optional`."
            )
        return documents

    def changed(self, request: confold.Request, documents: Sequence[confold.Document]) -> bool:
        if self._is_prefix:
            return self._listed(request) != [document.state for document in documents]
        return self.modified(request, *documents[0].state)

    def write(self, request: confold.Request, document: confold.Document, data: Any) -> None:
        key, etag = document.state
        replace(self, request, key, etag, data)

    def blank(self, request: confold.Request, path: tuple[str, ...]) -> confold.Document | None:
        return None if self._is_prefix else self._document(request, self._key, None)

    def _listed(self, request: confold.Request) -> list[tuple[str, str]]:
        return sorted(
            (key, etag)
            for key, etag in self.etags(request, self._key).items()
            if not key.endswith("/") and request.has_format(key)
        )

    def _document(
        self, request: confold.Request, key: str, stored: Stored | None
    ) -> confold.Document:
        return confold.Document(
            stored and stored.data,
            format=request.format_of(key),
            location=self.url(key),
            version=stored.version if stored else None,
            state=(key, stored and stored.etag),
        )


@confold.hookimpl
def confold_backend(source: confold.Source) -> S3:
    return S3(source)
