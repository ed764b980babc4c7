"""Parse JSON, strictly."""

import json
import re
from typing import Any

from confold._errors import ParseError
from confold._formats import Parsed, Parser
from confold._formats.crowding import refuse_crowded
from confold._formats.slips import Slip, duplicate_key, line_at, syntax_error
from confold._tree.values import checked, decimal, too_deep

TOKENS = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]:,]|[^\s"{}\[\]:,]++')
"""Splits text that is valid JSON into its strings, punctuation and bare words."""

_SLIPS: list[Slip] = [
    (r"(^|\s)(//|/\*|#)", "JSON has no comments. Delete it, or use YAML."),
    (r"^\s*'|:\s*'", "JSON text takes double quotes."),
]


def parse(text: str, expand: bool = False) -> list[Parsed]:
    if not text.strip():
        return []
    refuse_crowded(text)
    try:
        data = json.loads(
            text, object_pairs_hook=_unique, parse_float=decimal, parse_constant=_refuse
        )
    except json.JSONDecodeError as error:
        raise _syntax_error(text, error) from None
    except RecursionError:
        raise too_deep() from None
    except ValueError:
        raise _first_fault(text) from None
    return [Parsed(checked(data))]


PARSER = Parser(parse)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError
    return mapping


def _refuse(constant: str) -> None:
    raise ValueError


def _first_fault(text: str) -> ParseError:
    """Find what a hook refused, since the json module tells its hooks no position."""
    keys: list[set[str]] = []
    previous = ""
    for token in TOKENS.finditer(text):
        word = token[0]
        if word == "{":
            keys.append(set())
        elif word == "}":
            keys.pop()
        elif word == ":":
            if (key := json.loads(previous)) in keys[-1]:
                return duplicate_key(line_at(text, token.start()))
            keys[-1].add(key)
        elif word.lstrip("-").startswith(("NaN", "Infinity")) or _overflows(word):
            line = line_at(text, token.start())
            return syntax_error("JSON", text, line, None, "JSON has no such number. Quote it.")
        previous = word
    return ParseError("invalid JSON. Check its numbers.")


def _overflows(word: str) -> bool:
    return word.lstrip("-").isdigit() and isinstance(decimal(word), str)


def _syntax_error(text: str, error: json.JSONDecodeError) -> ParseError:
    # Python 3.13 points at a trailing comma, and earlier ones at the bracket after it.
    comma = len(text[: error.pos + text.startswith(",", error.pos)].rstrip()) - 1
    if comma >= 0 and re.compile(r",\s*[}\]]").match(text, comma):
        advice = "JSON allows no trailing comma. Delete it."
        return syntax_error("JSON", text, line_at(text, comma), None, advice)
    advice = "Check the quotes, commas and brackets."
    return syntax_error("JSON", text, error.lineno, error.colno, advice, _SLIPS)
