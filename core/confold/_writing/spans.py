"""Line up a document's text with its old and new values."""

from typing import Any, Literal, NamedTuple

from confold._tree.values import same


class Edit(NamedTuple):
    """What each format's `edit` function is asked to do."""

    text: str
    number: int
    """Which of the text's non-empty documents to edit."""
    old: dict[str, Any]
    new: dict[str, Any]
    expand: bool


class Span:
    """Where one value is in a text."""

    __slots__ = ("bracketed", "end", "entries", "event", "kind", "start")

    def __init__(
        self, kind: Literal["scalar", "mapping", "list"], start: int, end: int, event: Any = None
    ) -> None:
        self.kind = kind
        self.start = start
        self.end = end
        self.bracketed = True
        self.entries: list[Entry] = []
        self.event = event

    def holds(self, value: Any) -> bool:
        """Tell whether this is a collection of the same kind as `value`."""
        return self.kind != "scalar" and isinstance(value, dict if self.kind == "mapping" else list)


class Entry(NamedTuple):
    key: str | None
    """None in a list, and for YAML's `<<`."""
    start: int
    """Where its key or dash is."""
    colon: int
    """Where its colon or dash ends."""
    value: Span


class Alignment(NamedTuple):
    changed: dict[Any, Any]
    """The new value for each old key or index that stays and differs."""
    removed: set[Any]
    added: Any
    """A mapping or a list of what goes at the end."""


def align(old: Any, new: Any) -> Alignment:
    """Tell how to get from one mapping or list to another."""
    if isinstance(old, dict):
        changed = {k: new[k] for k in old if k in new and not same(old[k], new[k])}
        return Alignment(changed, old.keys() - new, {k: new[k] for k in new if k not in old})
    surplus = max(0, len(old) - len(new))
    # What a shorter list lost is taken to be one run, just before the items that end both.
    gap = len(old) - surplus
    while surplus and gap and same(old[gap + surplus - 1], new[gap - 1]):
        gap -= 1
    changed = {i: new[i] for i in range(gap) if not same(old[i], new[i])}
    return Alignment(changed, set(range(gap, gap + surplus)), new[len(old) :])


def labelled(span: Span) -> list[tuple[Any, Entry]]:
    """Return a collection's entries, each with its key or index."""
    return [
        (n if span.kind == "list" else entry.key, entry) for n, entry in enumerate(span.entries)
    ]
