"""Define what the commands that hand over share: names for variables, and the output."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, NamedTuple

import click

from confold._cli.options import Choice, Command, prefix_option
from confold._cli.terminal import complain, hand_over
from confold._errors import ReadOnlyError
from confold._export.variables import Naming
from confold._pipeline.load import Loader, Snapshot
from confold.files import replace_file

_SEPARATOR = "Join the keys of a path with this. By default _, and .NET wants __."
_KEEP_CASE = "Keep each key as it is spelled, as .NET and Terraform want."
_JSON = "Make one variable, in JSON, of the mapping at this path, as Terraform wants a map."
_INDEX_LISTS = "Make a variable of each item of a list, as .NET wants: Hosts__0."
_OUTPUT = "Replace this file in one step. It keeps its owner and group."


class Output(NamedTuple):
    path: str | None
    mode: int = 0o600

    @property
    def is_file(self) -> bool:
        """A pipe or a device must stay what it is, and is not replaced."""
        if self.path in (None, "-", "/dev/stdout", "/dev/stderr"):
            return False
        path = str(self.path)
        exists = os.path.exists(path)
        return not path.startswith("/dev/fd/") and (os.path.isfile(path) or not exists)

    def refuse_inputs(self, snapshot: Snapshot, manifests: Iterable[str] = ()) -> None:
        if not (self.path and self.is_file):
            return
        from confold._export.inputs import same_file, source_of

        if any(same_file(one, self.path) for one in manifests):
            raise ReadOnlyError(f"{self.path} is a manifest. Give -o another file.")
        if source := source_of(self.path, snapshot):
            raise ReadOnlyError(
                f"{self.path} belongs to the source {source.name}. Give -o another file."
            )

    def write(self, data: bytes, *, append: bool = False) -> None:
        if self.path is None or self.path in ("-", "/dev/stdout"):
            hand_over(data.decode("utf-8", "surrogateescape"))
            return
        try:
            if self.is_file and not append:
                replace_file(self.path, data, self.mode, keep_owner=True)
            else:
                with open(self.path, "ab") as file:
                    file.write(data)
        except OSError as error:
            advice = ""
            if isinstance(error, PermissionError):
                advice = " Write it as its owner, or choose another file."
            raise ReadOnlyError(f"cannot write {self.path}: {error.strerror}.{advice}") from None


@contextmanager
def loaded_for(output: Output, choice: Choice) -> Iterator[tuple[Loader, Snapshot]]:
    """Load for a block that writes the output. If it fails, the leases are given back."""
    with choice.loaded() as (loader, snapshot):
        output.refuse_inputs(snapshot, loader.plan.manifests)
        yield loader, snapshot


def output_options(command: Command) -> Command:
    """Add -o and --mode to a command, which gets them as `output`."""

    @click.option("-o", "--output", type=click.Path(dir_okay=False, readable=False), help=_OUTPUT)
    @click.option("--mode", metavar="OCTAL", help="The mode of that file. By default 0600.")
    @wraps(command)
    def run(output: str | None, mode: str | None, **arguments: Any) -> Any:
        if output == "":
            raise click.UsageError("-o takes the name of a file, and it is empty.")
        if mode is None:
            return command(output=Output(output), **arguments)
        if not re.fullmatch(r"0?[0-7]{3}", mode):
            raise click.UsageError("--mode takes three octal digits, as in --mode 640.")
        if not Output(output).is_file:
            raise click.UsageError("--mode is for a file. Give -o FILE.")
        return command(output=Output(output, int(mode, 8)), **arguments)

    return run


def naming_options(command: Command) -> Command:
    """Add the options that name variables to a command, which gets them as `naming`."""

    @prefix_option
    @click.option("--separator", default="_", metavar="TEXT", help=_SEPARATOR)
    @click.option("--keep-case", is_flag=True, help=_KEEP_CASE)
    @click.option("--json", multiple=True, metavar="PATH", help=_JSON)
    @click.option("--index-lists", is_flag=True, help=_INDEX_LISTS)
    @wraps(command)
    def run(**arguments: Any) -> Any:
        naming = Naming(**{name: arguments.pop(name) for name in Naming._fields})
        if not re.fullmatch(r"[A-Za-z0-9_.:-]+", naming.separator):
            raise click.UsageError("--separator takes letters, digits and _ . : -, as in __.")
        return command(naming=naming, **arguments)

    return run


def tell(message: str) -> None:
    with suppress(OSError):  # A closed log is no reason to end a watch.
        complain(message)
