"""Spell a result in each export format, whole or not at all."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Any

from confold._emit import dotenv, json, toml, yaml
from confold._emit.refusal import UnwritableError, require_unicode
from confold._errors import unchained
from confold._export.variables import Variable, variables
from confold._result.folded import Folded
from confold._tree.fold import data_of
from confold._tree.secrets import hint_of, secret_scalars
from confold._tree.text import as_text

_ADVICE = "Leave it out with --deny, or choose another format."
_LONGEST_DOCKER_LINE = 65535
_COMMAND_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})


def _yaml(data: dict[str, Any]) -> str:
    return "\n".join(yaml.block(data, 0, yaml.Layout()) or ["{}"]) + "\n"


def _docker(name: str, text: str) -> str:
    # An env-file has no quoting at all.
    line = f"{name}={text}\n"
    if "\n" in text or "\r" in text:
        raise UnwritableError("a line break")
    if len(line.encode()) > _LONGEST_DOCKER_LINE:
        raise UnwritableError("a line of 64 KiB")
    return line


def _github(name: str, text: str) -> str:
    # No value can hold a delimiter that is drawn after the value was chosen.
    delimiter = f"confold_{os.urandom(16).hex()}"
    return f"{name}<<{delimiter}\n{text}\n{delimiter}\n"


TREES: dict[str, Callable[[dict[str, Any]], str]] = {
    "json": lambda data: json.spell(data, "  ") + "\n",
    "yaml": _yaml,
    "toml": toml.document,
}
LINES: dict[str, Callable[[str, str], str]] = {
    "dotenv": lambda name, text: f"{name}={dotenv.spell(text)}\n",
    "shell": lambda name, text: f"export {name}={shlex.quote(text)}\n",
    "docker": _docker,
    "github": _github,
}


@unchained
def export(folded: Folded, format_name: str, prefix: str = "") -> str:
    try:
        if format_name in TREES:
            return TREES[format_name](data_of(folded.tree.root))
        return "".join(_line(format_name, variable) for variable in variables(folded, prefix))
    except UnwritableError as error:
        raise error.explained(format_name, _ADVICE) from None


def github_masks(folded: Folded) -> str:
    """Return the workflow commands that make GitHub Actions mask every secret in its logs."""
    texts: list[str] = []
    for leaf in folded.leaves:
        if folded.is_secret(leaf.path) and leaf.value not in ([], {}):
            # A program may print one item of a list by itself.
            texts += map(as_text, (leaf.value, *secret_scalars(leaf.value, hint_of(leaf))))
    # The log is masked line by line.
    lines = [line for text in texts for line in (text, *re.split(r"[\r\n]", text)) if line.strip()]
    return "".join(f"::add-mask::{s.translate(_COMMAND_ESCAPES)}\n" for s in dict.fromkeys(lines))


def _line(format_name: str, variable: Variable) -> str:
    try:
        return LINES[format_name](variable.name, require_unicode(variable.text))
    except UnwritableError as error:
        raise error.beneath(*variable.leaf.path) from None
