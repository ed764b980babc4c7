"""Work out what a load would request, from the local files alone, and gather the rights to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import NamedTuple

from confold._errors import (
    ConfigError,
    DeniedError,
    InvalidSourceError,
    MissingError,
    NoCredentialsError,
    NotFoundError,
)
from confold._pipeline.expand import Expander, reference_source
from confold._pipeline.fetch import Absent, Unasked, check_reference, fetch, left_out
from confold._pipeline.fold import Fold
from confold._pipeline.keys import Dependencies
from confold._pipeline.load import Loader
from confold._pipeline.parse import Parsed, parse
from confold._pipeline.plan import LoadPlan
from confold._pipeline.reach import Reach
from confold._runtime.backend import Backend, reads_variables
from confold._runtime.request import Request
from confold._runtime.rights import Need, Policy, Rights
from confold._spec.filtered import Filtered
from confold._spec.outline import Outliner, entry_name, some_of
from confold._spec.source import Source
from confold._tree.filters import stem
from confold._tree.fold import Branch
from confold._tree.gaps import Paths
from confold._tree.leaves import Identity, Leaf
from confold._tree.paths import format_path, leading_keys, parse_path
from confold._tree.patterns import Pattern, Wild
from confold._tree.templates import lone_key, placeholders
from confold._tree.text import printable
from confold._tree.values import scalars

_ODD_ENTRIES = (
    "Assumed: the store spells names as the patterns do, and no hidden secret or folder is named "
    "like a single value. Otherwise the load is denied."
)
_OTHER_SPELLINGS = (
    "a deny rule holds only for the spelling that it has here. The view also hides others, as "
    "apiKey or API_KEY for api_key, which can still be read. Only a narrower `allow` stops that."
)


class _Read(NamedTuple):
    """A source or a reference that a load may read."""

    source: Source
    who: str
    gate: Filtered
    outliner: Outliner

    @property
    def requested(self) -> bool:
        return self.gate.out_of_view() is None


class _DryRun(NamedTuple):
    """What a load comes to with no store and no variable."""

    fold: Fold
    templates: list[Leaf]
    """Those that the view depends on."""
    keys: list[Pattern]
    """What their `${key:...}` may find."""
    errors: list[ConfigError]


def write_policy(plan: LoadPlan, format: str, policy: Policy) -> str:
    """Fill in the `policy` for a plan, and return its text in a format. No store is contacted."""
    with Loader(plan, offline=True) as loader:
        files, errors = _read_files(loader)
        run = _dry_run(files, loader)
        reads = [*_sources(plan, run), *_references(files, run, plan)]
        for read, parsed in zip(reads, files, strict=False):
            if read.requested:
                _note_unknowns(read.who, parsed, errors.get(read.source), policy)
        policy.missing += [
            f"without the stores, what follows this is unknown: {error}" for error in run.errors
        ]
        kinds = _gather_needs(reads, loader, format, policy)
        if all(kind.format != format for kind in kinds):
            # This profile needs no such rights, which is no error if another does.
            others = plan._replace(sources=[one for theirs in plan.foreign() for one in theirs])
            kinds = [
                *kinds,
                *_gather_needs([*_sources(others, run)], loader, format, deepcopy(policy)),
            ]
    if not (own := [kind for kind in kinds if kind.format == format]):
        formats = ", ".join(sorted({kind.format for kind in kinds}))
        problem = f"no source has rights in the policy format {format!r}. "
        advice = f"Choose from: {formats}." if formats else "None needs any."
        raise InvalidSourceError("\n".join([*policy.missing, problem + advice]))
    if len({kind.render.__qualname__ + kind.render.__module__ for kind in own}) > 1:
        raise InvalidSourceError(f"two plugins claim the policy format {format!r}. --skip one.")
    return own[0].render(policy)


def _read_files(loader: Loader) -> tuple[list[Parsed], dict[Source, ConfigError]]:
    """Parse the local files. Variables count as unset: the consumer's are not this shell's."""
    files, errors, session = [], {}, loader.session
    for source, result in zip(
        loader.plan.sources, fetch(loader.plan.sources, session), strict=True
    ):
        backend = session.backend(source)
        reading = Absent(source, backend) if reads_variables(backend) else result
        parsed = parse(reading, session.formats)
        if isinstance(parsed, ConfigError):
            errors[source] = parsed
            parsed = Parsed(left_out(source, backend, loader.plan.case), ())
        files.append(parsed)
    return files, errors


def _dry_run(files: Sequence[Parsed], loader: Loader) -> _DryRun:
    def unread(sources: Sequence[Source]) -> list[Parsed | ConfigError]:
        return [Parsed(Unasked(one, Backend(), (), offline=True), ()) for one in sources]

    fold = loader.fold(files)
    expander = Expander(files, loader.session, {}, unread, {})
    reach = Reach(files, loader.plan.case, {}, unread)
    templates: dict[Identity, Leaf] = {}
    keys: set[Pattern] = set()
    errors = []
    try:
        while True:
            found = Dependencies(fold.templates, fold)
            keys.update(_key_patterns(found, fold))
            templates |= {leaf.identity: leaf for leaf in found.in_order()}
            expander.variables |= {one.variable: None for one in found.placeholders if one.variable}
            if not expander.advance(fold, reach):
                break
            fold = loader.fold(files, expander.expanded, expander.key_paths)
    except MissingError:
        pass  # A store or a variable may supply it, where the load runs.
    except ConfigError as error:  # Even this may not arise once the stores override some keys.
        errors.append(error)
    by_text = sorted(keys, key=lambda one: one.text)
    return _DryRun(fold, [*templates.values()], by_text, [*fold.misfits, *errors])


def _key_patterns(found: Dependencies, fold: Fold) -> Iterator[Pattern]:
    """Take a key for a single value, unless the files have a mapping there or it may copy one."""
    copied = set()
    for value in (one for leaf in found.in_order() for one in scalars(leaf.value)):
        if piece := lone_key(value):
            with suppress(ConfigError):  # Its expansion reports a malformed path.
                copied.add(leading_keys(parse_path(piece.key or "")))
    for path in found.paths:
        node, text = fold.tree.find(path), f"${{key:{format_path(path)}}}"
        is_single = isinstance(node, Leaf) and not (
            node.value in (None, {}) or lone_key(node.value)
        )
        yield Pattern(text, path)
        if isinstance(node, Branch) or (path in copied and not is_single):
            yield Pattern(text, (*path, Wild.MANY))


def _sources(plan: LoadPlan, run: _DryRun) -> Iterator[_Read]:
    for source in plan.sources:
        # A source that lies wholly at or beneath a shown value is read, since it replaces that.
        extent = Filtered.around(source, plan.case).extents()[-1]
        covered = (run.fold.viewed.tree.covering(gap.path) for gap in extent if not gap.flat)
        needed = run.keys + [
            Pattern(f"what replaces {format_path(leaf.path)}", (*leaf.path, Wild.MANY))
            for leaf in covered
            if leaf
        ]
        also = Paths([*map(stem, needed)], plan.case)
        who = "the source " * bool(source.stated_name) + source.name
        gate = Filtered.around(source, plan.case, plan.rules, also)
        outliner = Outliner(source, plan.case, plan.rules, needed, len(plan.sources) > 1)
        yield _Read(source, printable(who), gate, outliner)


def _references(files: Sequence[Parsed], run: _DryRun, plan: LoadPlan) -> Iterator[_Read]:
    """Yield each that the view depends on. One in a default counts, since it may be reached."""
    users: dict[str, list[str]] = {}
    for leaf in run.templates:
        for url in filter(None, (one.url for one in placeholders(leaf.value))):
            users.setdefault(url, []).append(f"{format_path(leaf.path)} ({leaf.origin})")
    for url, keys in sorted(users.items()):
        source = reference_source(url, [one.reading for one in files])
        who = printable(f"the reference to {source.name} in {some_of(keys)}")
        yield _Read(source, who, Filtered.around(source, plan.case), Outliner(source, plan.case))


def _note_unknowns(who: str, parsed: Parsed, error: ConfigError | None, policy: Policy) -> None:
    """Say what could not be seen from here, and raise for a file that no load could use."""
    if error and not isinstance(error, NotFoundError | DeniedError):
        raise error
    if parsed.source.decrypt:
        policy.notes.append(f"Not covered: the key that decrypts {who}.")
    if parsed.source.expand and isinstance(parsed.reading, Unasked):
        policy.missing.append(
            f"{who} has `expand`, and {'cannot be' if error else 'is not'} read here, "
            "so what its references need is unknown. Add those rights yourself."
        )
    elif parsed.source.expand and isinstance(parsed.reading, Absent):
        policy.notes.append(f"Assumed: {who}, which is not read here, has no reference.")


def _gather_needs(
    reads: Sequence[_Read], loader: Loader, format: str, policy: Policy
) -> list[type[Rights]]:
    """Enter what each backend needs in the policy, and return all the formats that they have."""
    by_source = {one.source: one for one in reads}
    declined: set[Source] = set()

    def rights(backend: Backend, request: Request) -> Rights | None:
        read = by_source[request.source]
        # A load would refuse it, so whoever can edit a document must not get a right by it.
        check_reference(read.source, backend)
        request.gate, request.outliner = read.gate, read.outliner
        request.view = () if read.source.is_reference else loader.plan.rules
        if not isinstance(found := backend.rights(request), Rights | None):
            who = loader.session.who(read.source)
            raise InvalidSourceError(f"{who} gave no confold.Rights. Report it to its authors.")
        if read.source.at in request.unread:
            declined.add(read.source)  # Its backend found that it need not read any of it.
        return found

    answers = loader.session.call([one.source for one in reads], rights)
    uncovered: dict[str, list[str]] = {}
    granted = []
    for read, answer in zip(reads, answers, strict=True):
        is_local = read.source.given is not None or loader.session.backend(read.source).local
        if not read.requested or (is_local and answer is None):
            continue
        # By the contract, a backend that cannot be made without credentials has no `rights`.
        if answer is None or isinstance(answer, NoCredentialsError):
            uncovered.setdefault("no policy format", []).append(read.who)
        elif isinstance(answer, ConfigError):
            policy.missing.append(f"cannot cover {read.who}: {answer}")
        elif answer.format != format:
            uncovered.setdefault(f"see --format {answer.format}", []).append(read.who)
        else:
            why = read.outliner.whole() if read.outliner.lines is None else ""
            policy.needs.append(Need(read.who, answer, printable(why)))
            granted += [read] * (read.source not in declined)
    _note_limits(granted, policy)
    policy.notes += [f"Not covered ({why}): {'; '.join(who)}." for why, who in uncovered.items()]
    return [type(one) for one in answers if isinstance(one, Rights)]


def _note_limits(reads: Sequence[_Read], policy: Policy) -> None:
    """Say where the rights are wider than a deny suggests, or may be too narrow."""
    holders: dict[Pattern, list[str]] = {}
    for _, who, _, outliner in reads:
        for deny, entry in outliner.inside.items():
            holders.setdefault(deny, []).append(f"{entry_name(entry)} in {who}" if entry else who)
        policy.warnings += [
            f"{deny} is lifted in {who} for what is {why}." for deny, why in outliner.lifted.items()
        ]
    for deny, names in holders.items():
        whole = deny.text.removesuffix(".*")
        advice = "Store what it hides apart" if whole == deny.text else f"Deny all of {whole}"
        policy.warnings.append(
            f"deny {deny.text} does not hold inside {', '.join(names)}. The load reads that, and "
            f"the store cannot deny a field. {advice}, if it must not be readable."
        )
    named = [line for read in reads for line in read.outliner.lines or () if any(line.path)]
    if named:
        policy.notes.append(_ODD_ENTRIES)
    if any(not line.wanted and line.why.startswith("deny") for line in named):
        policy.warnings.append(_OTHER_SPELLINGS)
