"""Parse the `${...}` placeholders of a source that asks for expansion."""

import re
from typing import Any, NamedTuple

from confold._errors import ParseError
from confold._tree.secrets import hint
from confold._tree.values import scalars

_TOKEN = re.compile(r"\$(?:\$|\{([^{}]*+)(\}?))")
_NAMES = re.compile(r"\$(?:\$|\{(\w*))")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"secret:([A-Za-z][A-Za-z0-9+.-]*):([^?#]+)(\?version=[\w-]+)?(?:#(.+))?")


class Variable(NamedTuple):
    name: str
    default: str | None


class Reference(NamedTuple):
    url: str
    field: str | None
    default: str | None


Piece = str | Variable | Reference


def parse_template(text: str) -> list[Piece]:
    """Split `text` into literal text and placeholders.

    >>> parse_template("$$${secret:vault:kv/db#pw}")
    ['$', Reference(url='vault://kv/db', field='pw', default=None)]
    """
    pieces: list[Piece] = []
    position = 0
    for token in _TOKEN.finditer(text):
        pieces.append(text[position : token.start()])
        pieces.append("$" if token[0] == "$$" else _placeholder(token))
        position = token.end()
    return [piece for piece in (*pieces, text[position:]) if piece]


def is_template(value: Any) -> bool:
    """Tell whether expansion would change any text in `value`."""
    return any(isinstance(text, str) and _TOKEN.search(text) for text in scalars(value))


def takes_secret(value: Any) -> bool:
    """Tell whether expansion would put a secret into `value`."""
    names = (
        name for text in scalars(value) if isinstance(text, str) for name in _NAMES.findall(text)
    )
    return any(map(hint, names))  # A reference starts with the word `secret`, too.


def _placeholder(token: re.Match[str]) -> Variable | Reference:
    body, has_default, rest = token[1].partition(":-")
    default = rest if has_default else None
    if token[2] and _VARIABLE.fullmatch(body):
        return Variable(body, default)
    if token[2] and (reference := _REFERENCE.fullmatch(body)):
        scheme, path, query, field = reference.groups()
        if scheme.lower() != "env":
            return Reference(f"{scheme}://{path.removeprefix('//')}{query or ''}", field, default)
        if not query and not field:
            return Variable(path, default)
    raise ParseError(
        f"the ${{ at character {token.start() + 1} is malformed. Write ${{NAME}}, "
        "${NAME:-default} or ${secret:SCHEME:PATH#FIELD}, or $$ for a plain $."
    )
