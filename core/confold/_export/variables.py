"""Spell a result as environment variables."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from confold._errors import InvalidSourceError, TypeMismatchError
from confold._export.contents import content_at
from confold._pipeline.load import Snapshot
from confold._result.config import Config, find, folded_of
from confold._runtime.backend import reads_variables
from confold._tree.filters import Filter
from confold._tree.fold import Branch, Node, leaves_of
from confold._tree.leaves import Leaf
from confold._tree.paths import Keys, format_path
from confold._tree.text import as_json, as_text

_LONGEST = 128 * 1024
"""Linux refuses to start a program with a variable of this many bytes."""
_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])|[\W_]")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PUNCTUATED_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]*")
_WRITTEN_NAME = re.compile(r"""[^\s\0=#'"]+""")
_STEERING = {
    # The shell reads these, or runs what they hold, or will not give them back as they were set.
    *("PATH", "HOME", "IFS", "ENV", "SHELL", "SHELLOPTS", "CDPATH", "FPATH", "ZDOTDIR", "MAILPATH"),
    *("PS0", "PS1", "PS2", "PS3", "PS4", "PROMPT_COMMAND", "GLOBIGNORE", "POSIXLY_CORRECT", "_"),
    *("BASH", "BASHOPTS", "BASHPID", "PWD", "OLDPWD", "UID", "EUID", "PPID", "GROUPS", "SHLVL"),
    *("RANDOM", "SRANDOM", "SECONDS", "EPOCHSECONDS", "EPOCHREALTIME", "LINENO", "OPTIND"),
    *("HISTCMD", "HISTFILE", "MAILCHECK", "FUNCNAME", "DIRSTACK", "PIPESTATUS"),
    # These choose the code that a program loads.
    *("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONUSERBASE", "PYTHONWARNINGS"),
    *("NODE_OPTIONS", "NODE_PATH", "PERLOPT", "PERLLIB", "PERL5OPT", "PERL5LIB", "RUBYOPT"),
    *("RUBYLIB", "CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"),
    *("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GCONV_PATH", "GLIBC_TUNABLES"),
}
_STEERING_STARTS = ("BASH_", "LD_", "DYLD_")
_FOR_HCL = {"${": r"\u0024{", "%{": r"\u0025{", r"\b": r"\u0008", r"\f": r"\u000c"}
"""The same in JSON. Terraform reads it as HCL, which has templates and lacks two escapes."""
_ESSENTIAL = {"PATH", "HOME", "LANG", "LANGUAGE", "TZ", "TERM", "TERMINFO", "COLORTERM", "NO_COLOR"}


class Naming(NamedTuple):
    """How a path becomes the name of a variable."""

    prefix: str = ""
    separator: str = "_"
    keep_case: bool = False
    json: tuple[str, ...] = ()
    """The paths of the mappings and lists that are each one variable."""
    index_lists: bool = False


class Variable(NamedTuple):
    name: str
    text: str
    leaves: Sequence[Leaf]
    """What it is made of."""

    @property
    def leaf(self) -> Leaf:
        return self.leaves[0]

    def refusal(self, problem: str, advice: str = "") -> TypeMismatchError:
        advice = advice or "Rename the variables with --prefix, or leave it out with --deny."
        return self.leaf.blamed("hand over", TypeMismatchError(f"{problem}. {advice}"))


def variables(
    config: Config, naming: Naming, for_shell: bool = False, without: Container[Leaf] = ()
) -> list[Variable]:
    """Return the result's variables, or refuse the first that cannot be one."""
    punctuated = naming.keep_case or not _NAME.fullmatch(f"A{naming.separator}")
    derived = _PUNCTUATED_NAME if punctuated else _NAME
    found: dict[str, Variable] = {}
    for variable, is_own in _unchecked(config, naming, without):
        _check(variable, _NAME if for_shell else _WRITTEN_NAME if is_own else derived)
        first = found.setdefault(variable.name, variable)
        if first is not variable:
            problem = f"{format_path(first.leaf.path)} gives the name {variable.name} too"
            advice = "No --prefix parts them, so rename one, or leave it out with --deny."
            raise variable.refusal(problem, advice)
    return list(found.values())


def _unchecked(
    config: Config, naming: Naming, without: Container[Leaf] = ()
) -> Iterator[tuple[Variable, bool]]:
    """Yield each variable, and whether its name is the one that it came with."""
    folded, prefix, separator = folded_of(config), naming.prefix, naming.separator
    spell = _as_spelled if naming.keep_case else _words
    # A key that first came as a variable keeps that name, whatever overrode it.
    lowest = {leaf.path: leaf for leaf in reversed(folded.tree.losers)}
    whole = {_container_at(config, path) for path in naming.json}

    def items(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, list | dict):
            yield name, value
            return
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from items(name + separator + spell(str(key)), item)

    def beneath(branch: Branch, start: str) -> Iterator[tuple[Variable, bool]]:
        for node in branch.values():
            own = isinstance(node, Leaf) and lowest.get(node.path, node).variable
            name = prefix + own if own else start + spell(node.key)
            if whole and node.path in whole:
                if leaves := [leaf for leaf in leaves_of(node) if leaf not in without]:
                    yield Variable(name, _json(node, without), leaves), bool(own)
            elif isinstance(node, Branch):
                yield from beneath(node, name + separator)
            elif node not in without:
                pairs = items(name, node.value) if naming.index_lists else [(name, node.value)]
                for one, value in pairs:
                    yield Variable(one, as_text(value), (node,)), bool(own)

    return beneath(folded.tree.root, prefix)


def _container_at(config: Config, path: str) -> Keys:
    found = find(config, path)
    if found.depth > len(found.node.path) or not isinstance(found.value, dict | list):
        raise TypeMismatchError(
            f"--json takes a mapping or a list that is in no list, and {path} is not one.",
            path=path,
        )
    return found.node.path


def _json(node: Node, without: Container[Leaf]) -> str:
    def data(node: Node) -> Any:
        if isinstance(node, Leaf):
            return node.value
        kept = (one for one in node.values() if isinstance(one, Branch) or one not in without)
        return {one.key: data(one) for one in kept}

    return re.sub(r"\\.|[$%]\{", lambda one: _FOR_HCL.get(one[0], one[0]), as_json(data(node)))


@lru_cache(maxsize=4096)
def _words(key: str) -> str:
    """Return a key's part of a name.

    >>> [_words(key) for key in ("poolSize", "HTTPProxy", "allowedIPs", "x-trace", "K8S")]
    ['POOL_SIZE', 'HTTP_PROXY', 'ALLOWED_IPS', 'X_TRACE', 'K8S']
    """
    return re.sub(r"\W", "_", key) if key.isupper() else _BOUNDARY.sub("_", key).upper()


def _as_spelled(key: str) -> str:
    # .NET looks for `Microsoft.AspNetCore`, and Terraform for `instance-type`.
    return re.sub(r"[^\w.-]", "_", key)


def _steers(name: str) -> bool:
    return name in _STEERING or name.startswith(_STEERING_STARTS)


def _check(variable: Variable, names: re.Pattern[str]) -> None:
    name, text, _ = variable
    if not names.fullmatch(name):
        advice = (
            "" if names.fullmatch(f"A{name}") else "Rename the key, or leave it out with --deny."
        )
        raise variable.refusal(f"{name!r} is not a name that a shell can hold", advice)
    if _steers(name):
        raise variable.refusal(f"{name} steers the shell or the loader")
    try:
        size = len(name) + 2 + len(text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        size = None
    if size is None or size > _LONGEST or "\0" in text:
        problem = "a variable holds under 128 KiB of valid text with no NUL, whatever its --prefix"
        raise variable.refusal(problem, "Leave it out with --deny.")


class Handover(NamedTuple):
    """All that a command is started with."""

    environment: dict[bytes, bytes]
    files: dict[str, bytes]
    """The contents of each file, by the variable that is to hold its path."""


def handover(snapshot: Snapshot, naming: Naming, clean: bool, files: Mapping[str, str]) -> Handover:
    """The values at the paths in `files` go into files, and into no variable."""
    config = snapshot.config
    contents = {_file_variable(name): content_at(config, path) for name, path in files.items()}
    filed = {leaf for path in files.values() for leaf in leaves_of(find(config, path).node)}
    environment = inherited(snapshot, clean, {leaf.path for leaf in filed})
    for (name, _, leaves), _ in _unchecked(config, naming) if filed else ():
        # An inherited one would pass for the value, which is now in the file.
        if filed.issuperset(leaves) and not (name in _ESSENTIAL or _steers(name)):
            environment.pop(name.encode("utf-8", "replace"), None)
    for variable in variables(config, naming, without=filed):
        name, text, _ = variable
        if name in files:
            advice = "Give the file another name, or leave this out with --deny."
            raise variable.refusal(f"--file gives the name {name} too", advice)
        # The result is UTF-8 whatever the locale, as it is in a file.
        environment[_encoded(name)] = _encoded(text)
    return Handover(environment, contents)


def inherited(
    snapshot: Snapshot, clean: bool = False, filed: Container[Keys] = ()
) -> dict[bytes, bytes]:
    """Return what a command may have of confold's own environment."""
    withheld = {"CONFOLD_CACHE_KEY", *_held_back(snapshot, filed)}
    return {
        os.fsencode(name): os.fsencode(text)
        for name, text in os.environ.items()
        if name not in withheld and (not clean or name in _ESSENTIAL or name.startswith("LC_"))
    }


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _file_variable(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidSourceError("--file takes NAME=PATH, with a NAME that a shell can hold.")
    if _steers(name):
        raise InvalidSourceError(
            f"{name} steers the shell or the loader. Give --file another name."
        )
    return name


def _held_back(snapshot: Snapshot, filed: Container[Keys]) -> Iterator[str | None]:
    """Yield the variables of the sources that a filter or the view kept out, or a file has."""
    whole = snapshot.whole
    view = Filter(folded_of(snapshot.config).rules, whole.tree.case)
    for position, parsed in enumerate(snapshot.sources):
        backend = parsed.reading.backend
        if backend.environment:
            held = (
                one for one in whole.held_by(position) if not one.ignored or view.holds(one.leaf)
            )
            yield from (one.leaf.origin.location for one in held)
        # Even a source that reads any variable has made these its own, by letting them in.
        supplied = whole.supplied_by(position) if reads_variables(backend) else []
        hidden = (one for one in supplied if view.holds(one) or one.path in filed)
        names = (leaf.origin.location for leaf in hidden)
        yield from (name for name in names if backend.environment or name not in _ESSENTIAL)
