"""Parse INI files: each section is a mapping, and every value is text."""

import configparser
import io
from collections.abc import Iterator

from confold._errors import ParseError
from confold._formats import Parsed, Parser
from confold._formats.slips import duplicate_key, syntax_error
from confold._tree.values import MAX_VALUES, Lined, too_many

_TOP = "\0top"
"""The section that takes the keys above the first header."""


class _Reader(configparser.RawConfigParser):
    """Keeps each key's case, and notes its line."""

    def __init__(self) -> None:
        # With another default section, [DEFAULT] is not copied into the others.
        super().__init__(default_section="\0unused")
        self.key_lines: list[int] = []
        self._line = 0

    def feed(self, text: str) -> Iterator[str]:
        yield f"[{_TOP}]"
        for self._line, line in enumerate(io.StringIO(text, newline=None), 1):
            yield line

    def optionxform(self, optionstr: str) -> str:
        self.key_lines.append(self._line)
        if len(self.key_lines) > MAX_VALUES:
            raise too_many()
        return optionstr


def parse(text: str, expand: bool = False) -> list[Parsed]:
    reader = _Reader()
    try:
        reader.read_file(reader.feed(text))
    except (configparser.DuplicateSectionError, configparser.DuplicateOptionError) as error:
        raise duplicate_key((error.lineno or 1) - 1) from None
    except configparser.ParsingError as error:
        advice = "Write [section] or key = value."
        raise syntax_error("INI", text, error.errors[0][0] - 1, None, advice) from None
    lines = iter(reader.key_lines)
    sections = {}
    for name in reader.sections():
        section = sections[name] = Lined(reader.items(name, raw=True))
        section.lines = dict(zip(section, lines, strict=False))
    top = sections.pop(_TOP)
    if twice := top.keys() & sections.keys():
        raise ParseError(f"the key at line {top.lines[min(twice)]} is also a section. Rename one.")
    top.update(sections)
    return [Parsed(top)]


PARSER = Parser(parse, untyped=True)
