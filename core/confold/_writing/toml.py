"""Edit TOML text in place, through tomlkit."""

import re
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, Date, DateTime, InlineTable, String, Time

from confold._emit import toml as emit
from confold._errors import ReadOnlyError
from confold._writing.spans import align
from confold._writing.splices import ending_like


def edit(text: str, number: int, old: dict[str, Any], new: dict[str, Any]) -> str:
    try:
        document = tomlkit.parse(text)
        if document.as_string() != text:
            raise ReadOnlyError("editing it would reorder its tables. Edit the file by hand.")
        _reconcile(document, old, new, inline=False)
    except (TOMLKitError, ValueError):
        raise ReadOnlyError(
            "its tables cannot be edited that way. Edit the file by hand."
        ) from None
    edited = document.as_string()
    # tomlkit ends the lines that it adds with LF, whatever the others have.
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        edited = re.sub(r"(?<!\r)\n", "\r\n", edited)
    return ending_like(text, edited)


def _reconcile(container: Any, old: Any, new: Any, inline: bool) -> None:
    change = align(old, new)
    inline = inline or isinstance(container, Array | InlineTable)
    for label, value in change.changed.items():
        item = container[label]
        kind = dict if isinstance(value, dict) else list if isinstance(value, list) else None
        if kind and value and isinstance(old[label], kind) and _can_hold(item, value):
            _reconcile(item, old[label], value, inline)
        else:
            container[label] = (
                _like(item, value) if isinstance(value, str) else _item(value, inline)
            )
    if isinstance(new, dict):
        for key, value in change.added.items():
            container[key] = _item(value, inline)
    else:
        container.extend(_item(value, inline) for value in change.added)
    for label in sorted(change.removed, reverse=True):
        del container[label]


def _can_hold(item: Any, value: Any) -> bool:
    return not isinstance(item, AoT) or all(isinstance(table, dict) for table in value)


def _item(value: Any, inline: bool) -> Any:
    if inline or not (isinstance(value, dict) and value):
        return tomlkit.value(emit.inline(value))
    table = tomlkit.table(all(isinstance(item, dict) and item for item in value.values()))
    table.update({key: _item(item, inline) for key, item in value.items()})
    return table


def _like(old: Any, text: str) -> Any:
    """Spell text as the old value was spelled, if that was a date or in single quotes."""
    if isinstance(old, Date | DateTime | Time):
        with suppress(TOMLKitError):
            item = tomlkit.value(text)
            if isinstance(item, Date | DateTime | Time) and item.isoformat() == text:
                return item
    literal = isinstance(old, String) and old.as_string().startswith("'")
    if literal and text.isprintable() and "'" not in text:
        return tomlkit.value(f"'{text}'")
    return _item(text, inline=True)
