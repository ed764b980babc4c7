"""Parse the `${...}` placeholders of a source that asks for expansion."""

import re
from typing import NamedTuple

from confold._errors import ParseError

_TOKEN = re.compile(r"\$(?:\$|\{([^{}]*+)(\}?))")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"secret:([A-Za-z][A-Za-z0-9+.-]*):([^?#]+)(\?version=[\w-]+)?(?:#(.+))?")


class Variable(NamedTuple):
    name: str
    default: str | None
    secret: bool = False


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
            return Variable(path, default, secret=True)
    raise ParseError(
        f"the ${{ at character {token.start() + 1} is malformed. Write ${{NAME}}, "
        "${NAME:-default} or ${secret:SCHEME:PATH#FIELD}, or $$ for a plain $."
    )
