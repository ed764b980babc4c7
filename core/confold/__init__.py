"""Fold files, the environment and secret stores into one filtered, explained configuration."""

from confold._errors import (
    ConfigError,
    ConflictError,
    DeniedError,
    InvalidSourceError,
    LimitError,
    MissingError,
    NotFoundError,
    ParseError,
    ReadOnlyError,
    ThrottledError,
    TLSError,
    TypeMismatchError,
    UnavailableError,
    ValidationFailedError,
)
from confold._formats import Format
from confold._loading.loader import load
from confold._result.config import Config
from confold._result.explain import Explanation
from confold._sources.backend import Backend, Document, hookimpl
from confold._sources.request import Request
from confold._sources.source import Filtered, Source
from confold._tree.leaves import Origin

__all__ = [
    "Backend",
    "Config",
    "ConfigError",
    "ConflictError",
    "DeniedError",
    "Document",
    "Explanation",
    "Filtered",
    "Format",
    "InvalidSourceError",
    "LimitError",
    "MissingError",
    "NotFoundError",
    "Origin",
    "ParseError",
    "ReadOnlyError",
    "Request",
    "Source",
    "TLSError",
    "ThrottledError",
    "TypeMismatchError",
    "UnavailableError",
    "ValidationFailedError",
    "hookimpl",
    "load",
]
