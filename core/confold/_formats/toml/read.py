"""Read TOML as tomllib does, but through toml-rs, which is twenty times as fast.

tomllib has the last word on whatever toml-rs refuses or cannot be trusted with.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import toml_rs

from confold._errors import ParseError
from confold._formats import errors
from confold._formats.errors import STRING
from confold._tree.leaves import Origin, Provenance, flatten
from confold._tree.paths import Keys
from confold._tree.values import MAX_DEPTH, containers, real, scalars, too_deep

KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
"""One part of a dotted key."""

_DATES = frozenset({date, datetime, time})

# To toml-rs, a quote in the middle of a word starts no string.
# The NUL changes no result: `re` makes a quick table only for a class of three or more ranges.
_SYNTAX = re.compile(rf"""(?s)(?:(?<![^ \t\n=,.\[{{])(?:{STRING})|#[^\r\n]*+)*+(.?[^"'#\0]*+)""")
"""Its group is a stretch between strings and comments. A stray quote is part of one."""
_WORDS = bytes(set(range(256)) - set(b"[]{}\"'.=,\n"))
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789abcdefABCDEF_", b"0" * 22)
_SAFE_DEPTH = 16
_SAFE_DIGITS = 500

_DEEP_KEY = rf"(?m)(?:^[ \t]*+\[{{0,2}}|[{{,])[ \t]*+(?:{KEY}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}"
_POSITION = r"\(at line (\d+), column (\d+)\)\Z"
_DUPLICATE = ("Cannot overwrite", "Cannot declare", "Cannot redefine", "Duplicate")
_QUOTING = "Check the quoting: text needs quotes, and a backslash in double ones is an escape."
# tomllib's own messages can quote the input, so they only choose among ours.
_ADVICE = {
    "Unclosed array": "Check the brackets, and the commas between items.",
    "Unclosed inline table": "An inline table needs commas between its keys, and takes one line.",
    "table declaration": "A header needs its closing bracket.",
    "array declaration": "A header needs its closing brackets.",
    "Expected '='": "Write key = value, with quotes around a key that has spaces.",
    "date": "That date or time does not exist.",
}
_VALUE = r"^[^=\"'#]*+=[ \t]*+"
_MISTAKES: list[errors.Mistake] = [
    (r",[ \t]*+\}|\{[ \t]*+$", "An inline table takes one line, and no comma at its end."),
    (rf"{_VALUE}(?:True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (rf"{_VALUE}(?:null|None|nil)\b", "TOML has no null. Remove the line."),
    (
        rf"{_VALUE}[-+]?(?:\.[0-9]|[0-9]+\.\s*$)",
        "A number needs a digit on each side of its point.",
    ),
    (rf"{_VALUE}[0-9]{{2}}:[0-9]{{2}}\s*$", "A time needs its seconds, and text needs quotes."),
    (r"^\s*(?:;|//)|\s(?:;|//)[^\"']*$", "A comment starts with #."),
]


def loads(text: str) -> dict[str, Any]:
    return read(text)[0]


def read(text: str) -> tuple[dict[str, Any], list[Any]]:
    """Return the data, and all the tables and arrays in it."""
    errors.refuse_too_many_values(text)
    data = _parse(text)
    for one in (found := containers(data)):
        for label, item in one.items() if type(one) is dict else enumerate(one):
            if type(item) in _DATES:
                one[label] = item.isoformat()
    return data, found


def empty_headers(text: str) -> set[Keys]:
    """Return the paths of the empty tables that are still so once each `{}` is something else."""
    marked = re.sub(rf"(?s)({STRING}|#[^\n]*+)|\{{[ \t]*+\}}", lambda one: one[1] or "0", text)
    leaves = flatten(_parse(marked), (), Provenance(Origin("")))
    return {leaf.path for leaf in leaves if leaf.value == {}}


def _parse(text: str) -> dict[str, Any]:
    if is_tame(text):
        with suppress(ValueError):  # Its message quotes the text.
            return toml_rs.loads(text, parse_float=_float, toml_version="1.0.0")
    return _parse_slowly(text)


def is_tame(text: str) -> bool:
    """Tell whether toml-rs can be given a text, valid or not.

    It has no limits: deep brackets, a long dotted key or a row of = overflow its stack, which
    ends the process. It also takes a number of any length, and skips a second byte-order mark.
    """
    syntax = "".join(_SYNTAX.findall(text)).encode(errors="replace")
    if not syntax.isascii() or b"0" * _SAFE_DIGITS in syntax.translate(_DIGITS_AS_ZEROS):
        return False
    marks = syntax.translate(None, _WORDS)
    if b"==" in marks or b"." * _SAFE_DEPTH in marks:
        return False
    if b".]]" in marks and b"..=" in marks:  # It would let b.c.d = 1, under [a], add to [[a.b]].
        return False
    unpaired = marks.translate(None, b".=,\n")
    for _ in range(_SAFE_DEPTH):
        if not (unpaired := unpaired.replace(b"[]", b"").replace(b"{}", b"")):
            return True
    return False


def _parse_slowly(text: str) -> dict[str, Any]:
    import tomllib

    # Its time and memory grow with the square of a dotted key's length.
    if re.search(_DEEP_KEY, text):
        raise too_deep()
    try:
        data = tomllib.loads(text, parse_float=_float)
        for number in (value for value in scalars(data) if type(value) is int):
            str(number)  # It raises for a long one in hexadecimal, as tomllib does for a decimal.
        return data
    except RecursionError:
        raise too_deep() from None
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(text, str(error)) from None
    except ValueError:
        raise ParseError("an integer has thousands of digits. Put it in quotes.") from None


def _float(text: str) -> Any:
    return float(text) if text.endswith(("inf", "nan")) else real(text.replace("_", ""))


def _syntax_error(text: str, message: str) -> ParseError:
    position = re.search(_POSITION, message)
    line = int(position[1]) if position else errors.line_at(text, len(text.rstrip()))
    is_closed = "immutable" in message or (
        message.startswith(_DUPLICATE) and _extends_inline_table(text, line)
    )
    if is_closed:
        advice = (
            "An inline table or array cannot be added to. Move the key into it, or use [table]."
        )
        return errors.syntax_error("TOML", text, line, None, advice)
    if message.startswith(_DUPLICATE):
        return errors.duplicate_key(line)
    column = int(position[2]) if position else None
    advice = next((say for sign, say in _ADVICE.items() if sign in message), _QUOTING)
    if re.search(r"\r(?!\n)", text):
        advice = "A line ends in a bare carriage return. Save the file with LF or CRLF line ends."
    return errors.syntax_error("TOML", text, line, column, advice, _MISTAKES)


def _extends_inline_table(text: str, line: int) -> bool:
    """Tell whether a header leads through a key that was given a `{...}`."""
    header = re.match(r"\s*\[+([^]]*)\.", errors.line_text(text, line))
    names = re.findall(KEY, header[1]) if header else []
    return any(re.search(rf"{re.escape(name)}[ \t]*=[ \t]*\{{", text) for name in names)
