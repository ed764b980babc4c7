"""Find the `${...}` placeholders in a text."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from confold._tree.leaves import Origin
from confold._tree.paths import Keys
from confold._tree.values import MAX_DEPTH, scalars

_SIGN = re.compile(r"\$\$|\$\{|[{}]")
_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(:?[-?]|(?=\}))")
_KEY = re.compile(r"key:(?![-?])((?:[^:{}]|:(?![-?]))++)(:[-?]|(?=\}))")
_ENCODED = re.compile(r"urlencode:(?![-?])")
_SECRET = re.compile(
    r"secret:([A-Za-z][A-Za-z0-9+.-]*+):((?:[^?#:{}]|:(?!-))++)"
    r"(\?version=[\w-]++)?(?:#((?:[^:{}]|:(?!-))++))?(:-|(?=\}))"
)


class Placeholder(NamedTuple):
    """One `${...}`. If it names no variable, secret or key, it is malformed."""

    text: str
    start: int
    variable: str | None = None
    url: str | None = None
    field: str | None = None
    operator: str = ""
    """As in sh: `-` gives a default and `?` an error. With a colon, empty text counts as unset."""
    word: "Template" = ()
    """What follows the operator."""
    key: str | None = None
    encoded: bool = False
    """It is inside `urlencode:`."""

    def takes_word(self, value: str | bytes | None) -> bool:
        """Tell whether the operator applies to a variable with this value."""
        return bool(self.operator) and (value is None or (not value and ":" in self.operator))


Template = tuple[str | Placeholder, ...]


class Expansion(NamedTuple):
    """What a leaf's templates came to."""

    value: Any
    origins: Collection[Origin] = ()
    """Those of the documents whose secrets it took in."""
    secrets: Collection[Keys] = ()
    """Where it is secret: at `()`, or in a copied mapping at these paths, in lower case."""


class AsWritten(str):
    """Text with a placeholder that was left in it, and so does not tell its value's type."""

    __slots__ = ()


def parse_template(text: str) -> Template:
    """Split `text` into placeholders and the text between them, in which `$$` stands for `$`.

    >>> literal, placeholder = parse_template("$$${secret:vault:kv/db#pw}")
    >>> literal, placeholder.url, placeholder.field
    ('$$', 'vault://kv/db', 'pw')
    """
    return _parse(text, 0, 0)[0]


def is_template(value: Any) -> bool:
    """Tell whether expansion would change any text in `value`."""
    if isinstance(value, str):
        return "$$" in value or "${" in value
    return isinstance(value, list | dict) and any(map(is_template, scalars(value)))


def lone_key(value: Any) -> Placeholder | None:
    """Return the key reference that is all of a text, and so gives a value of any type."""
    if not (isinstance(value, str) and value.startswith("${key:")):
        return None
    first = _placeholder(value, 0, 1)
    return first if first.key and len(first.text) == len(value) else None


def placeholders(value: Any) -> Iterator[Placeholder]:
    """Yield every placeholder in `value`, those inside defaults too."""
    texts = [value] if isinstance(value, str) else scalars(value)
    templates = [parse_template(text) for text in texts if isinstance(text, str)]
    for template in templates:
        for piece in template:
            if isinstance(piece, Placeholder):
                templates.append(piece.word)
                yield piece


def url_encoded(text: str | bytes) -> str:
    """Return text as one part of a URL, in which even a slash would mean something."""
    data = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
    return quote(data, safe="")


def _parse(text: str, position: int, depth: int) -> tuple[Template, int]:
    """Return the template from `position` on, and its end. Inside a `${`, a brace ends it."""
    pieces: list[str | Placeholder] = []
    start = position
    while (sign := _SIGN.search(text, position)) and not (depth and sign[0] in "{}"):
        position = sign.end()
        if sign[0] == "${":
            placeholder = _placeholder(text, sign.start(), depth + 1)
            pieces += [text[start : sign.start()], placeholder]
            start = position = sign.start() + len(placeholder.text)
    end = sign.start() if sign else len(text)
    return tuple(filter(None, (*pieces, text[start:end]))), end


def _placeholder(text: str, start: int, depth: int) -> Placeholder:
    encoded = _ENCODED.match(text, start + 2)
    inner = encoded.end() if encoded else start + 2
    head = _SECRET.match(text, inner) or _KEY.match(text, inner) or _VARIABLE.match(text, inner)
    if not head or depth > MAX_DEPTH:
        return Placeholder(text[start : text.find("}", start) + 1 or None], start)
    operator = head[head.re.groups]
    word, end = _parse(text, head.end(), depth) if operator else ((), head.end())
    whole, is_encoded = text[start : end + 1], bool(encoded)
    if not text.startswith("}", end):
        return Placeholder(whole, start)
    variable = url = field = key = None
    if head.re is _VARIABLE:
        variable = head[1]
    elif head.re is _KEY:
        key = head[1]
    elif head[1].lower() != "env":
        url, field = f"{head[1]}://{head[2].removeprefix('//')}{head[3] or ''}", head[4]
    elif head[3] or head[4]:
        return Placeholder(whole, start)
    else:
        variable = head[2]
    return Placeholder(whole, start, variable, url, field, operator, word, key, is_encoded)
