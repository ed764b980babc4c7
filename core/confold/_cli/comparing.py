"""Define the commands that print differences: `diff` and `watch`."""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from confold._cli import completing
from confold._cli.options import Choice, by_name, interval_option, look_at, reads, reveal_option
from confold._cli.rows import Row, leaf_rows
from confold._cli.terminal import complain, paint, say, table
from confold._tree.text import printable

if TYPE_CHECKING:
    from confold._store.listeners import Change

_COLOURS = {"+": "green", "-": "red", "~": "yellow", "!": "red"}


@click.command("diff")
@click.argument("sides", metavar="[FIRST [SECOND]]", nargs=-1, shell_complete=completing.sides)
@click.option("--against", metavar="REF", help="Compare the working tree with this git commit.")
@reveal_option
@reads(offline=True)
def diff_command(choice: Choice, sides: Sequence[str], against: str | None, reveal: bool) -> None:
    """Print what differs between two profiles or vars, or since a git commit.

    FIRST and SECOND are each a profile, vars, or both, as in prod,region=eu. -p and --var hold for
    both. With --against, every combination is compared, unless FIRST, -p or --var narrows them,
    and so are the sources and views themselves.

    A leaf is marked - if only the first has it, + if only the second, and ~ if they differ. A
    secret is only said to differ. If anything differs, the exit status is 1.

    \b
    Examples:
      confold diff staging prod
      confold diff region=eu region=us -p prod
      confold diff --against main
    """
    choices = [_narrowed(choice, side) for side in sides]
    errors: list[str] = []
    if against is None and len(sides) == 2:
        old, new = look_at([one.plan() for one in choices], offline=choice.offline)
        groups = [("", list(leaf_rows(old.config, new.config, reveal)))]
    elif against is not None and len(sides) < 2:
        from confold._cli.against import changes_since

        groups, errors = changes_since(choices[0] if sides else choice, against, reveal)
    else:
        raise click.UsageError(
            "give two profiles or vars to compare, or --against and at most one."
        )
    lines = [line for group in groups for line in _lines(*group)]
    say(lines)
    for error in errors:
        complain(error)
    sys.exit(2 if errors else 1 if lines else 0)


@click.command("watch")
@interval_option
@reveal_option
@reads()
def watch_command(choice: Choice, interval: float | None, reveal: bool) -> None:
    """Print each leaf that changes, as diff does.

    It runs until it is interrupted. A failed reload is reported once, on standard error.

    \b
    Example:
      confold watch -p prod --allow 'db.**'
    """
    done = threading.Event()

    def report(change: "Change") -> None:
        now = paint(time.strftime("%H:%M:%S"), "dim")
        rows = leaf_rows(change.old, change.new, reveal)
        try:
            say(f"{now} {paint(printable('  '.join(row)), _COLOURS[row[0][0]])}" for row in rows)
        except OSError:  # Nobody is reading any more.
            os._exit(0)

    with choice.store() as store:
        store.on_change(report)
        store.on_error(lambda error: complain(str(error)))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: done.set())
        store.watch(interval)
        complain(f"watching {', '.join(source.name for source in store.sources)}.", "dim")
        done.wait()


def _narrowed(choice: Choice, side: str) -> Choice:
    """Return the choice with a side's profile and vars: `prod,region=eu`, or with spaces."""
    words = re.split(r"[,\s]+(?=\w*=)", side)
    profile = choice.profile if "=" in words[0] else words.pop(0)
    vars = by_name(words, "one side", empty_ok=True)
    return choice._replace(profile=profile, vars={**choice.vars, **vars})


def _lines(heading: str, rows: Sequence[Row]) -> Iterator[str]:
    if heading:
        yield f"{printable(heading)}:"
    painted = {mark: paint("{}", colour) for mark, colour in _COLOURS.items()}
    yield from (painted[line[0]].format(line) for line in table(rows, [None, None]))
