"""Read more of a source if what a view left unread could change that view after all.

A hidden secret can replace a value that the view shows, take an env name for itself, or be named
by a `${key:...}`. Only the fold of all the rest can tell.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from confold._errors import ConfigError
from confold._pipeline.fetch import gaps_in
from confold._pipeline.fold import Fold
from confold._pipeline.parse import Parsed, Read
from confold._spec.source import Source
from confold._tree.fold import Tree, leaves_of
from confold._tree.gaps import Gap, Paths, starts_of
from confold._tree.leaves import Leaf
from confold._tree.paths import Case, Keys, env_keys, format_path, leading_keys, parse_path
from confold._tree.spelling import Speller

Need = tuple[Keys, str]
"""A path to read, and why, for the error if it cannot be read."""


class Reach:
    """The sources of one result, each read as far as that result has turned out to need."""

    def __init__(
        self,
        sources: Sequence[Parsed],
        case: Case,
        unleased: Mapping[Source, Sequence[Gap]],
        read: Read,
    ) -> None:
        self.sources = list(sources)
        self.wider: list[Parsed] = []
        """What was read in place of the first readings. A `Store` polls these too."""
        self._case, self._read = case, read
        self._gaps = [unleased.get(one.source) or gaps_in(one.reading) for one in sources]
        self._also = [frozenset[Keys]() for _ in sources]

    def widen(self, paths: Collection[Keys], fold: Fold | None = None) -> bool:
        """Read what could hold the paths, or change the fold's view. Tell if there was any."""
        short, causes = {}, {}
        for position, gaps in enumerate(self._gaps):
            needs = dict(self._needs(gaps, position, paths, fold)) if gaps else {}
            if new := [path for path in needs if path not in self._also[position]]:
                self._also[position] = self._also[position].union(new)
                short[position] = self.sources[position].source.widened(self._also[position])
                causes[position] = needs[new[0]]
        results = self._read([*short.values()]) if short else []
        for position, result in zip(short, results, strict=True):
            if isinstance(result, ConfigError):
                raise result.restated(f"{result} The view hides that, but {causes[position]}.")
            self.wider.append(result)
            reading = result.reading._replace(source=self.sources[position].source)
            self.sources[position] = result._replace(reading=reading)
            self._gaps[position] = gaps_in(reading)
        return bool(short)

    def _needs(
        self, gaps: Sequence[Gap], position: int, paths: Collection[Keys], fold: Fold | None
    ) -> Iterator[Need]:
        if touched := list(filter(Paths(paths, self._case).touches, gaps)):
            near = Paths([gap.path for gap in touched], self._case)
            for path in sorted(paths, key=lambda one: not near.touches(Gap(one, flat=True))):
                yield path, f"{format_path(path)} is needed"
        if fold is None:
            return
        for error in (error for error in fold.misfits if error.path):
            # A leaf may not fit only since what its name would find is unread.
            misfit = Paths([leading_keys(parse_path(error.path or ""))], self._case)
            for gap in (gap for gap in gaps if misfit.touches(gap._replace(flat=True))):
                yield gap.path, f"{error.path} does not fit without it"
        yield from _replacing(gaps, position, fold.viewed.tree)
        yield from _renaming(gaps, position, fold)


def _replacing(gaps: Sequence[Gap], position: int, shown: Tree) -> Iterator[Need]:
    """Yield the paths at which one source's gaps could replace a leaf that is shown."""
    speller = Speller(shown)
    for gap in gaps:
        if gap.flat:  # A name finds whatever has its letters, or runs on into a list.
            found = [
                one for start in starts_of(gap.path) for one in speller.find(shown.root, start)
            ]
            if any(isinstance(n, Leaf) or Gap(path).name == gap.name for n, path in found):
                yield gap.path, f"{format_path(gap.path)} could replace a value that it shows"
        elif (node := shown.covering(gap.path) or shown.find(gap.path)) is not None:
            # Within one source, two leaves for a path would only be an error.
            for leaf in (one for one in leaves_of(node) if one.provenance.rank[0] != position):
                yield leaf.path, f"it could replace {format_path(leaf.path)} ({leaf.origin})"


def _renaming(gaps: Sequence[Gap], position: int, fold: Fold) -> Iterator[Need]:
    """Yield the gaps in which an env name of a higher source could find another path."""
    above = [one for one in fold.whole.leaves if one.provenance.rank[0] > position]
    named = [one for one in above if one.provenance.names == "env" or one.provenance.env_entry]
    if not named:
        return
    shown, settled = {*fold.viewed.leaves}, {new for _, new in fold.tree.losses}
    # By the name of a gap, a shown leaf for which it could have a key.
    strays: dict[str, Leaf] = {}
    # By each start of a new name, the paths that it has led to.
    spellings: dict[str, dict[Keys, Leaf]] = {}
    for leaf in named:
        keys = leaf.provenance.mount + env_keys(leaf.stored, leaf.provenance.prefix)
        path = tuple(map(str.lower, leaf.path))
        starts = [Gap(keys[:length]).name for length in range(1, len(keys) + 1)]
        if leaf not in settled:
            for length, start in enumerate(starts, 1):
                spellings.setdefault(start, {})[path[:length]] = leaf
            starts = [starts[-1][:length] for length in range(len(starts[-1]) + 1)]
        # One that has found a key leaves it only for a key that is spelled as it is.
        if leaf in shown and not (leaf in settled and path == keys):
            strays.update(dict.fromkeys(starts, leaf))
    for gap in (gap for gap in gaps if not gap.flat):
        # The gap may be all that spells a mapping above it, to which a name would then lead.
        folders = [tuple(map(str.lower, gap.path[:n])) for n in range(1, len(gap.path))]
        led = (pair for one in folders for pair in spellings.get(Gap(one).name, {}).items())
        misled = (leaf for path, leaf in led if path not in folders)
        if stray := strays.get(gap.name) or next(misled, None):
            name = "_".join(stray.stored) if stray.line else stray.origin.location
            advice = "Deny that name, or give its own key a value in a lower layer"
            # Of a folder, this takes just the listing, whose gaps are judged in turn.
            yield (*gap.path, ""), f"{name} could be meant for a key in it. {advice}"
