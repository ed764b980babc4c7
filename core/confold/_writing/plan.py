"""Describe what a write would do."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from confold._result.config import Config
from confold._sources.backend import Document
from confold._sources.source import Source
from confold._tree.text import printable


class Step(NamedTuple):
    """One planned change. Its texts hold no secret, unless the plan was made to reveal them."""

    action: Literal["set", "unset"]
    path: str
    value: str | None
    """The new value as JSON, or the mask."""
    source: str
    location: str | None
    notes: tuple[str, ...]
    """What it removes, which layer will still override it, or which value comes back."""

    def __str__(self) -> str:
        value = f" = {self.value}" if self.action == "set" else ""
        line = f"{self.action} {self.path}{value} in {self.location or self.source}"
        return "\n  ".join(map(printable, (line, *self.notes)))


class Write(NamedTuple):
    source: Source
    document: Document
    data: Any

    def __repr__(self) -> str:
        return self.document.location or self.source.name


class Plan:
    """Changes that have been checked and placed, and that `Store.apply` can write."""

    def __init__(self, steps: Sequence[Step], writes: Sequence[Write], basis: Config) -> None:
        self.steps = tuple(steps)
        self._writes = tuple(writes)
        self._basis = basis

    def __str__(self) -> str:
        return "\n".join(map(str, self.steps)) or "nothing to change"

    def __repr__(self) -> str:
        return f"<Plan of {len(self.steps)} changes to {list(self._writes)}>"
