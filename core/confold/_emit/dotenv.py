"""Spell text as the value of a dotenv line."""

import re

from confold._emit.refusal import UnwritableError, require_unicode

_BARE = re.compile(r"[\w@%+=:,./-]*")
_DOUBLE_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_SINGLE_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'"})


def spell(text: str, quote: str = "", *, template: bool = False) -> str:
    """Return `text` in the given kind of quotes if it can be, else in those that it needs.

    A `template` is text that will be expanded, which single quotes would prevent.
    """
    require_unicode(text)
    if "\0" in text:
        raise UnwritableError("a NUL character")
    if not quote and _BARE.fullmatch(text):
        return text
    # Only single quotes keep ${ as it is, and only double ones can escape a line end.
    if "${" in text and not template:
        if "\r" in text:
            raise UnwritableError("both ${ and a carriage return in one value")
    elif quote == '"' or re.search(r"['\r\n$]" if template else r"['\r\n]", text):
        return f'"{text.translate(_DOUBLE_ESCAPES)}"'
    return f"'{text.translate(_SINGLE_ESCAPES)}'"
