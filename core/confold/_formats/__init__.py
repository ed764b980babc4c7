"""Turn the text of a file into plain data. Each format is imported when it is first used."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

from confold._errors import ParseError
from confold._formats.slips import line_at
from confold._tree.leaves import Names
from confold._tree.values import MAX_BYTES, too_large

BUILT_IN = {
    "dotenv": "dotenv",
    "env": "dotenv",
    "ini": "ini",
    "json": "json",
    "toml": "toml",
    "yaml": "yaml",
    "yml": "yaml",
}
"""The format that each extension stands for."""


class Format:
    """A file format that a plugin adds through the `confold_format` hook."""

    untyped: ClassVar[bool] = False
    """All its values are text, so each takes the type of the value that it overrides."""
    names: ClassVar[Names | None] = None
    """How its keys are read, unless the source says."""

    def parse(self, text: str) -> Mapping[str, Any] | None:
        """Return the data in `text`, or raise `ParseError` with a message that quotes none."""
        raise NotImplementedError


class Parsed(NamedTuple):
    """One non-empty document of a file. Only YAML can have several."""

    data: Any
    line: int = 1
    tagged: bool = False
    """It holds a `Tagged` value."""
    uses: Mapping[str, set[str]] = {}
    """In dotenv, the earlier lines that each line took in, by name."""


class Parser(NamedTuple):
    parse: Callable[[str, bool], list[Parsed]]
    """Takes the text, and whether its source expands `${...}` later."""
    untyped: bool = False
    names: Names | None = None


def built_in(name: str) -> Parser:
    parser: Parser = import_module(f"{__name__}.{BUILT_IN[name]}").PARSER
    return parser


def decode(data: bytes | str, encoding: str | None) -> str:
    """Return a document's text, without its byte-order mark."""
    if len(data) > MAX_BYTES:
        raise too_large()
    try:
        text = data if isinstance(data, str) else data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ParseError(
            f"line {line} is not {encoding or 'UTF-8'} text. If the file is UTF-16 or a Windows "
            "code page, save it as UTF-8, or set `encoding` on the source."
        ) from None
    if (nul := text.find("\0")) >= 0:
        raise ParseError(
            f"line {line_at(text, nul)} has a NUL character, as UTF-16 text does. "
            "Save the file as UTF-8, or set `encoding` on the source."
        )
    return text.removeprefix("\ufeff")
