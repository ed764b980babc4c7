"""Give text from an untyped place the type of the value that it overrides."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from confold._errors import ConfigError, TypeMismatchError
from confold._tree.fold import Tree
from confold._tree.leaves import Leaf, Piece, flatten
from confold._tree.paths import format_path
from confold._tree.secrets import looks_secret
from confold._tree.values import BOOLEANS, checked, decimal

_SWITCHES = {**BOOLEANS, "on": True, "off": False}
_PLAIN_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


def typed_like(text: str, old: Any) -> Any:
    """Return `text` as the type of `old` if it is spelled as one, else as it is.

    >>> typed_like("5433", 5432), typed_like("0042", 7), typed_like("a,b", [])
    (5433, '0042', ['a', 'b'])
    """
    if isinstance(old, bool):
        if text and text.lower() not in _SWITCHES:
            raise TypeMismatchError(
                "it overrides a boolean, and is not one. Write true or false.",
                expected="bool",
                actual="str",
            )
        return _SWITCHES.get(text.lower(), text)
    if isinstance(old, int | float):
        return decimal(text) if _PLAIN_DECIMAL.fullmatch(text) else text
    if isinstance(old, list):
        items = from_json(text, "[")
        return items if items is not None else text.split(",") if text else []
    if isinstance(old, dict):
        mapping = from_json(text, "{")
        return text if mapping is None else mapping
    return text


class Retyper:
    """Retypes leaves by what is at their paths in `tree`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.models: dict[Leaf, Any] = {}
        """What each leaf with no type of its own overrode. It passes that type on upwards."""

    def defer(self, leaf: Leaf) -> None:
        """Note a leaf whose text is not known yet."""
        self.models[leaf] = self._model(leaf)

    def retype(self, leaf: Leaf, passes: Callable[[Leaf], bool]) -> Iterable[Leaf]:
        """Return what a leaf's text stands for. A misfit is an error only if it `passes`."""
        text = leaf.value
        model = self._model(leaf) if isinstance(text, str) else None
        if model is None or isinstance(model, str):
            return [leaf]
        failure = _retype(leaf, model)
        if failure and passes(leaf):
            raise failure
        if leaf.value == "":
            self.models[leaf] = model
        leaf.secret = leaf.secret or looks_secret(text)  # Its new value may no longer show that.
        return _split(leaf) if isinstance(leaf.value, dict) and leaf.value else [leaf]

    def _model(self, leaf: Leaf) -> Any:
        old = self._tree.find(leaf.path)
        return self.models.get(old, old.value) if isinstance(old, Leaf) else old


def _retype(leaf: Leaf, old: Any) -> ConfigError | None:
    try:
        leaf.value = typed_like(leaf.value, old)
    except ConfigError as error:
        error.path = format_path(leaf.path)
        message = f"cannot use {error.path} from {leaf.origin}: {error}"
        return error.restated(message, source=leaf.origin.source)
    return None


def _split(whole: Leaf) -> Iterator[Leaf]:
    for leaf in flatten(whole.value, whole.path, whole.place):
        piece = Piece(leaf.parent, leaf.key, leaf.value, whole.place, whole.line)
        piece.secret, piece.moved_from, piece.depth = whole.secret, whole.stored, len(whole.path)
        yield piece


def from_json(text: str, opener: str | tuple[str, ...]) -> Any:
    """Return the list or mapping that `text` spells, if it starts with `opener`, else None."""
    if not text.lstrip().startswith(opener):
        return None
    try:
        return checked(json.loads(text, parse_float=decimal, parse_constant=str))
    except (ValueError, RecursionError):
        return None
