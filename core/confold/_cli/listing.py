"""Define the `sources` command."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from confold._cli.options import Choice, format_option, reads
from confold._cli.terminal import complain, hand_over, progress, say, table
from confold._errors import ConfigError
from confold._pipeline.fetch import Absent, Cached, Unasked, Unleased
from confold._pipeline.load import Loader
from confold._pipeline.parse import Parsed
from confold._result.config import folded_of
from confold._runtime.backend import Backend
from confold._spec.source import Source
from confold._tree.gaps import Gap
from confold._tree.text import as_json

_STATUSES: dict[type, str] = {
    Absent: "absent",
    Cached: "cached",
    Unasked: "not needed",
    Unleased: "not needed",
}


@click.command("sources")
@format_option
@reads()
def sources_command(choice: Choice, style: str) -> None:
    """Tell how each source fared, and what it supplied.

    For each source, lowest first, it prints the status, the time, how many leaves it supplied and
    how many of those won. References come last. It goes on past a failure, and then exits with 1.

    \b
    Example:
      confold sources -p prod
    """
    with Loader(choice.plan()) as loader, progress(loader.session.busy):
        rows, errors = _survey(loader)
        loader.session.revoke_leases()
    if style == "json":
        hand_over("[" + ",".join(f"\n  {as_json(row)}" for row in rows) + "\n]\n")
    else:
        say(table([_cells(row) for row in rows], ["cyan", None, "dim", None]))
    for error in errors:
        complain(error)
    sys.exit(1 if errors else 0)


def _survey(loader: Loader) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a row for each source and reference, and all that went wrong."""
    results: dict[Source, Parsed | ConfigError] = {}
    seconds: Counter[Source] = Counter()

    def read(sources: Sequence[Source]) -> list[Parsed]:
        """Read, and leave out what fails, as an offline load would."""
        found = loader.read(sources)
        for source, result in zip(sources, found, strict=True):
            results[source.widens or source] = result
            seconds[source.widens or source] += round(loader.session.seconds[source] * 1000)
        return [
            one if isinstance(one, Parsed) else Parsed(Unasked(its, Backend(), [Gap(())], True), ())
            for its, one in zip(sources, found, strict=True)
        ]

    sources = read(loader.plan.sources)
    later: list[ConfigError] = []
    try:
        snapshot = loader.assemble(sources, read=read)
        whole, shown = snapshot.whole, folded_of(snapshot.config)
    except ConfigError as error:
        fold = loader.fold(sources)
        whole, shown, later = fold.whole, fold.viewed, [error]
    supplied = Counter(leaf.provenance.rank[0] for leaf in (*whole.leaves, *whole.tree.losers))
    won = Counter(leaf.provenance.rank[0] for leaf in shown.leaves)
    rows = []
    for position, (source, result) in enumerate(results.items()):
        faults = [one for one in later if source.is_called(one.source or "")]
        fault = result if isinstance(result, ConfigError) else next(iter(faults), None)
        status = "ok" if isinstance(result, ConfigError) else _STATUSES.get(type(result.reading))
        rows.append(
            {
                "source": source.name,
                "status": fault.reason if fault else status or "ok",
                "milliseconds": seconds[source],
                "supplied": None if source.is_reference else supplied[position],
                "won": None if source.is_reference else won[position],
                "error": fault and str(fault),
            }
        )
    errors = [one for one in results.values() if isinstance(one, ConfigError)]
    return rows, list(map(str, errors + later))


def _cells(row: dict[str, Any]) -> list[str]:
    leaves = (
        "a reference" if row["won"] is None else f"{row['supplied']} supplied, {row['won']} won"
    )
    return [row["source"], row["status"], f"{row['milliseconds']} ms", leaves]
