"""Spell a result as environment variables."""

import re
from functools import lru_cache
from typing import NamedTuple

from confold._errors import TypeMismatchError
from confold._result.folded import Folded
from confold._tree.leaves import Leaf
from confold._tree.paths import Keys, format_path
from confold._tree.text import as_text

_LONGEST = 128 * 1024
"""Linux refuses to start a program with a variable of this many bytes."""
_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])|[\W_]")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STEERING = re.compile(
    # The shell reads these, or runs what they hold, or will not give them back as they were set.
    r"PATH|HOME|IFS|ENV|SHELL|SHELLOPTS|CDPATH|FPATH|ZDOTDIR|PS[0-4]|PROMPT_COMMAND|MAILPATH"
    r"|GLOBIGNORE|POSIXLY_CORRECT|BASH(?:OPTS|PID|_\w+)?|_|(?:OLD)?PWD|E?UID|PPID|GROUPS|SHLVL"
    r"|S?RANDOM|SECONDS|EPOCH(?:SECONDS|REALTIME)|LINENO|OPTIND|HISTCMD|HISTFILE|MAILCHECK"
    r"|FUNCNAME|DIRSTACK|PIPESTATUS"
    # These choose the code that a program loads.
    r"|(?:DY)?LD_\w+|GCONV_PATH|GLIBC_TUNABLES|PYTHON(?:PATH|HOME|STARTUP|USERBASE|WARNINGS)"
    r"|NODE_(?:OPTIONS|PATH)|PERL5?(?:OPT|LIB)|RUBY(?:OPT|LIB)|CLASSPATH"
    r"|(?:JAVA_TOOL|JDK_JAVA|_JAVA)_OPTIONS|GITHUB_(?:ENV|PATH|OUTPUT|STATE)"
)


class Variable(NamedTuple):
    name: str
    text: str
    leaf: Leaf

    def refusal(self, problem: str, advice: str = "") -> TypeMismatchError:
        path = format_path(self.leaf.path)
        return TypeMismatchError(
            f"cannot hand over {path} ({self.leaf.origin}): {problem}. "
            + (advice or "Rename the variables with --prefix, or leave it out with --deny."),
            path=path,
            source=self.leaf.origin.source,
        )


def variables(folded: Folded, prefix: str) -> list[Variable]:
    """Return a variable for each leaf, or refuse the first that cannot be one."""
    found: dict[str, Variable] = {}
    parent: Keys = ()
    start = prefix
    for leaf in folded.leaves:
        if leaf.parent is not parent:
            parent = leaf.parent
            start = prefix + "".join(f"{_words(key)}_" for key in parent)
        variable = Variable(start + _words(leaf.key), as_text(leaf.value), leaf)
        _check(variable)
        first = found.setdefault(variable.name, variable)
        if first is not variable:
            raise variable.refusal(
                f"{format_path(first.leaf.path)} gives the name {variable.name} too",
                "No --prefix parts them, so rename one, or leave it out with --deny.",
            )
    return list(found.values())


@lru_cache(maxsize=4096)
def _words(key: str) -> str:
    """Return a key's part of a name.

    >>> [_words(key) for key in ("poolSize", "HTTPProxy", "allowedIPs", "x-trace")]
    ['POOL_SIZE', 'HTTP_PROXY', 'ALLOWED_IPS', 'X_TRACE']
    """
    return _BOUNDARY.sub("_", key).upper()


def _check(variable: Variable) -> None:
    name, text, _ = variable
    if not _NAME.fullmatch(name):
        raise variable.refusal(f"{name!r} is not a name that a shell can hold")
    if _STEERING.fullmatch(name):
        raise variable.refusal(f"{name} steers the shell or the loader")
    try:
        size = len(name) + 2 + len(text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        size = None
    if size is None or size > _LONGEST or "\0" in text:
        raise variable.refusal(
            "a variable holds under 128 KiB of valid text with no NUL, whatever its --prefix",
            "Leave it out with --deny.",
        )
