"""The `confold` command. Printing and exit statuses live in this package alone."""

import os
import sys
from importlib import import_module

import click

from confold._cli.terminal import complain
from confold._errors import ConfigError, type_and_place

_MODULES = {
    "reading": "show explain",
    "exporting": "get export",
    "rendering": "render",
    "running": "exec",
    "comparing": "diff watch",
    "checking": "check",
    "listing": "sources",
    "policy": "policy",
    "editing": "set unset",
    "setup": "plugins completion",
}
_COMMANDS = {name: module for module, names in _MODULES.items() for name in names.split()}


class _Commands(click.Group):
    """Imports only the command that is run."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)  # click would exit with 1, which here means that the answer is no.

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not (args[0].startswith("-") or ctx.resilient_parsing):
            from difflib import get_close_matches

            advice = [f" Did you mean {one}?" for one in get_close_matches(args[0], _COMMANDS, 1)]
            ctx.fail(f"No such command {args[0]!r}.{''.join(advice)}")
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        found: click.Command = getattr(module, f"{cmd_name}_command")
        return found


@click.group("confold", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="confold")
def command() -> None:
    """Fold files, the environment and secret stores into one configuration.

    The exit status is 0, 1 when the answer is no, or 2 for an error.

    \b
    Examples:
      confold show -p dev
      confold get db.host -s base.yaml -s env://APP_
    """


def main() -> None:
    try:
        command(prog_name="confold")
    except ConfigError as error:
        complain(str(error))
    except OSError as error:
        complain(
            f"{error.strerror or 'it failed'}{f': {error.filename}' if error.filename else ''}."
        )
        # What could not be written must not be tried again, noisily, at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:  # A traceback could quote a value.
        complain(f"internal error: {type_and_place(error)}. Please report it.")
    sys.exit(2)
