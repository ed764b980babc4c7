"""Define the options that every command that reads configuration takes."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from confold._cli import completing
from confold._cli.terminal import complain, progress
from confold._errors import ConfigError, InvalidSourceError, MissingError, ParseError, all_good
from confold._pipeline.fetch import Unasked
from confold._pipeline.load import Loader, Snapshot
from confold._pipeline.plan import LoadPlan, ManifestLike, make_plan
from confold._result.config import Config, find, folded_of
from confold._runtime.backend import Document, Given
from confold._spec.manifest import inline_source
from confold._spec.source import Source
from confold._tree.filters import parse_rules
from confold._tree.fold import Node
from confold._tree.paths import CASES, Case, format_path, parse_path, split_assignment
from confold._tree.text import as_json

if TYPE_CHECKING:
    from confold._store.store import Store

Command = Callable[..., Any]

_EXAMPLES = {"format": "yaml", "document": "0", "encoding": "NAME", "at": "KEY", "allow": "[KEY]"}
_EXAMPLES |= {"decrypt": "NAME", "names": "dotted", "expand": "true", "writable": "true"}


def _assigned(assignments: tuple[str, ...]) -> Source:
    """Return the source that has each `--set` as a layer."""
    documents = []
    for path, text in map(split_assignment, assignments):
        if text is None:
            raise ParseError("--set takes PATH=VALUE, and one has no =.")
        documents.append(Document({format_path(parse_path(path)): text}))
    return Source(Given(documents, untyped=True, names="paths"), name="--set")


class Choice(NamedTuple):
    """What the common options chose."""

    manifest: str | None
    sources: tuple[str, ...]
    skip: tuple[str, ...]
    assignments: tuple[str, ...]
    view: str | None
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    case: Case | None
    profile: str | None = None
    vars: Mapping[str, str] = {}
    offline: bool = False

    def plan(self, manifest: ManifestLike = None) -> LoadPlan:
        """Return the plan. A `manifest` that is read already saves reading it again."""
        given = list(map(inline_source, self.sources))
        plan = make_plan(
            given,
            manifest or self.manifest,
            self.profile,
            self.view,
            self.skip,
            self.case,
            self.vars,
        )
        top = [_assigned(self.assignments)] if self.assignments else []
        rules = parse_rules(self.allow or None, self.deny or None)
        return plan._replace(sources=plan.sources + top, rules=plan.rules + rules)

    def explained(self, error: ConfigError) -> str:
        """Return an error's text, with how to give the setting that it asks for on this line."""
        text = str(error)
        if "`case: exact`" in text and self.case != "exact":
            return f"{text} Here, add --case exact."
        urls = [url for url in self.sources if error.source and error.source in url]
        asked = re.search(rf"`({'|'.join(_EXAMPLES)})(?:: (\w+))?`", text)
        if not (asked and urls):
            return text
        setting = f"{asked[1]}: {asked[2] or _EXAMPLES[asked[1]]}"
        if urls[0].startswith("{"):
            return f"{text} Here, add {setting} inside the braces."
        url = str(error.source) if urls[0] == error.source else "URL"  # It may hold a credential.
        url = url if re.fullmatch(r"\w[\w./-]*", url) else as_json(url)
        return f"{text} Here, write -s {shlex.quote(f'{{url: {url}, {setting}}}')}."

    @contextmanager
    def loaded(self) -> Iterator[tuple[Loader, Snapshot]]:
        """Load for a block that says which leases to keep. If it fails, none is kept."""
        with Loader(self.plan(), offline=self.offline) as loader:
            with progress(loader.session.busy):
                snapshot = loader.load()
            if self.offline:
                _say_what_is_left_out([snapshot])
            yield loader, snapshot

    @contextmanager
    def load(self, path: str | None = None) -> Iterator[Snapshot]:
        """Load for a block that hands over the result, or what is at `path`, with its leases."""
        with self.loaded() as (loader, snapshot):
            loader.keep_leases(snapshot, _node_at(snapshot.config, path))
            loader.session.close()  # The block may replace this process.
            yield snapshot

    def look(self) -> Snapshot:
        return look_at([self.plan()], offline=self.offline)[0]

    @contextmanager
    def store(self) -> Iterator["Store"]:
        """Open a store, whose leases are given back if the block fails."""
        from confold._store.store import open_store

        def replan(manifest: str, profile: str | None, vars: Mapping[str, str]) -> LoadPlan:
            return self._replace(manifest=manifest, profile=profile, vars=vars).plan()

        with Loader(self.plan()) as loader:
            with progress(loader.session.busy):
                store = open_store(loader, replan)
            with store:
                yield store


def look_at(plans: Sequence[LoadPlan], *, offline: bool = False) -> list[Snapshot]:
    return all_good(try_all(plans, offline=offline))


def try_all(
    plans: Sequence[LoadPlan], schema: type | None = None, *, offline: bool = False
) -> list[Snapshot | ConfigError]:
    """Load for a command that hands no value over. The plans share their leases, which end here."""
    from confold._pipeline.batch import load_all

    with Loader(plans[0], None, schema, offline=offline) as loader, progress(loader.session.busy):
        results = load_all(loader, plans)
        loader.session.revoke_leases()
    if offline:
        _say_what_is_left_out([one for one in results if isinstance(one, Snapshot)])
    return results


def _say_what_is_left_out(snapshots: Sequence[Snapshot]) -> None:
    readings = [parsed.reading for snapshot in snapshots for parsed in snapshot.made_from]
    sources = [one.source for one in readings if isinstance(one, Unasked) and one.offline]
    names = {
        "left out": [one.name for one in sources if not one.is_reference],
        "left as written": [
            *(f"the references to {one.name}" for one in sources if one.is_reference),
            *(f"${{{name}}}" for snapshot in snapshots for name in snapshot.unset),
        ],
    }
    for what, listed in names.items():
        if listed:
            complain(f"offline, so {what}: {', '.join(dict.fromkeys(listed))}.", "dim")


def _node_at(config: Config, path: str | None) -> Node | None:
    try:
        return folded_of(config).tree.root if path is None else find(config, path).node
    except MissingError:
        return None


def _option(names: str, metavar: str, help: str, completer: Any = None, **settings: Any) -> Any:
    """Return an option. A metavar that ends in ... may be given several times."""
    settings |= {"multiple": True, "shell_complete": completer}
    if not metavar.endswith("..."):
        settings["callback"] = _only_one
    return click.option(*names.split(), metavar=metavar.removesuffix("..."), help=help, **settings)


def _only_one(context: click.Context, option: click.Parameter, given: Sequence[str]) -> str | None:
    """click would silently keep the last, though the user may think that all are covered."""
    if len(set(given)) > 1 and not context.resilient_parsing:
        raise click.UsageError(f"{option.opts[-1]} is given twice. Run the command once for each.")
    return given[0] if given else None


def by_name(
    given: Iterable[str], who: str, form: str = "NAME=VALUE", *, empty_ok: bool = False
) -> dict[str, str]:
    """Return the values of some `NAME=VALUE`. `who` gave them, and `form` is how they look."""
    values: dict[str, str] = {}
    for name, equals, value in (one.partition("=") for one in given):
        if not (name and equals and (value or empty_ok)):
            raise InvalidSourceError(f"{who} takes {form}, and one lacks a part of that.")
        if values.setdefault(name, value) != value:
            raise InvalidSourceError(f"{who} gives {name!r} two values. Remove one.")
    return values


def named_values(
    context: click.Context, option: click.Parameter, given: Sequence[str], *, empty_ok: bool = False
) -> dict[str, str]:
    """Be the callback of an option that takes `NAME=VALUE`, any number of times."""
    return by_name(given, option.opts[0], option.metavar or "", empty_ok=empty_ok)


def never_offline(what: object) -> InvalidSourceError:
    return InvalidSourceError(
        f"{what} cannot be --offline: it would work on placeholders in place of the stores' "
        "values. Use show, get, explain, check or diff."
    )


def _refuse_offline(context: click.Context, option: object, given: bool) -> bool:
    if given and not context.resilient_parsing:
        raise never_offline(context.info_name)
    return False


def _log_requests(context: click.Context, option: object, given: bool) -> None:
    if given:
        import logging

        logging.basicConfig(format="confold: %(message)s")
        logging.getLogger("confold").setLevel(logging.DEBUG)


_SWITCH: dict[str, Any] = {"is_flag": True, "expose_value": False}
_OFFLINE = "Contact no store, and leave references as they are written."
_VERBOSE = "Log each request's source, outcome, time and retries."
_FILE = click.Path(readable=False)
_MANIFEST = "The manifest. By default $CONFOLD_MANIFEST, or confold.yaml."
_PROFILE = "The profile. By default $CONFOLD_PROFILE."
_VAR = "Choose a var of the manifest. By default $CONFOLD_VAR_NAME."
_SOURCE = (
    "A source, lowest first: a URL, - for standard input, or '{url: a.conf, format: ini}'. "
    "Alone they replace the manifest; with -m they go on top."
)
_OPTIONS = {
    "manifest": _option("-m --manifest", "FILE", _MANIFEST, type=_FILE),
    "profile": _option("-p --profile", "NAME", _PROFILE, completing.profiles),
    "vars": _option(
        "--var vars",
        "NAME=VALUE...",
        _VAR,
        completing.variables,
        callback=partial(named_values, empty_ok=True),
    ),
    "sources": _option("-s --source sources", "URL...", _SOURCE, type=_FILE),
    "skip": _option("--skip", "NAME...", "Leave a source out.", completing.sources),
    "assignments": _option("--set assignments", "PATH=VALUE...", "Put a value on top of all."),
    "view": _option("--view", "NAME", "Keep what this view lets through.", completing.views),
    "allow": _option("--allow", "PATTERN...", "Keep only what matches, as 'db.**'."),
    "deny": _option("--deny", "PATTERN...", "Leave out what matches."),
    "case": _option("--case", "|".join(CASES), "How letter case counts.", type=click.Choice(CASES)),
}


def reads(*, offline: bool = False) -> Callable[[Command], Command]:
    """Add the common options to a command, which gets them as its first argument, a `Choice`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> Any:
            choice = Choice(**{name: arguments.pop(name) for name in Choice._fields})
            try:
                return command(choice, **arguments)
            except ConfigError as error:
                raise error.restated(choice.explained(error)) from None

        refusal: dict[str, Any] = {} if offline else {"hidden": True, "callback": _refuse_offline}
        click.option("-v", "--verbose", help=_VERBOSE, callback=_log_requests, **_SWITCH)(run)
        click.option("--offline", is_flag=True, help=_OFFLINE, **refusal)(run)
        for option in reversed(_OPTIONS.values()):
            option(run)
        return run

    return decorate


reveal_option = click.option("--reveal", is_flag=True, help="Show secrets in place of the mask.")
prefix_option = click.option(
    "--prefix", default="", metavar="TEXT", help="Start each variable's name with this, as APP_."
)
interval_option = click.option(
    "--interval",
    type=float,
    metavar="SECONDS",
    help="How often to poll. By default 1 for files, and 30 for stores.",
)
format_option = click.option(
    "--format", "style", type=click.Choice(["text", "json"]), default="text", help="How to print."
)


def grace_option(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--grace",
        type=click.FloatRange(0, 86400),
        default=10.0,
        metavar="SECONDS",
        help=f"{help} By default 10.",
    )
