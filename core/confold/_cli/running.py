"""Define the `exec` command."""

import errno
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import click

from confold._cli.handing import naming_options
from confold._cli.options import Choice, grace_option, interval_option, named_values, reads
from confold._cli.terminal import complain
from confold._export.variables import Naming, handover

if TYPE_CHECKING:
    from confold._cli.supervisor import Supervisor


def _files(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    files = named_values(context, option, given)
    if files and not hasattr(os, "memfd_create"):
        raise click.UsageError(
            "--file needs Linux. Write the file with `confold get PATH -o FILE`."
        )
    return files


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@naming_options
@click.option(
    "--file",
    "files",
    multiple=True,
    callback=_files,
    metavar="NAME=PATH",
    help="Put the value at PATH in a file in memory, and that file's path in NAME.",
)
@click.option("--clean", is_flag=True, help="Inherit only PATH, HOME, the locale and the terminal.")
@click.option("--watch", is_flag=True, help="Restart it whenever what it gets would change.")
@interval_option
@grace_option("How long --watch and --file wait between TERM and KILL.")
@reads()
def exec_command(
    choice: Choice,
    command: tuple[str, ...],
    naming: Naming,
    files: dict[str, str],
    clean: bool,
    watch: bool,
    interval: float | None,
    grace: float,
) -> None:
    """Run a command with the result in its environment.

    db.poolSize becomes DB_POOL_SIZE. Signals and the exit status are the command's own; 127 and
    126 mean that it could not be run.

    \b
    Examples:
      confold exec -p prod -- gunicorn shop:app
      confold exec -p prod --view worker --watch -- ./worker
      confold exec -p prod --file TLS_KEY=tls.key -- ./server
    """
    if os.getpid() == 1:
        # Process 1 gets only the signals that it handles, and the first load may be slow.
        for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: os._exit(128 + number))
    handover_of = partial(handover, naming=naming, clean=clean, files=files)
    if watch:
        from confold._cli.supervisor import Supervisor
        from confold._store.store import snapshot_of

        with choice.store() as store:
            supervisor = Supervisor(command, lambda: handover_of(snapshot_of(store)), grace)
            supervisor.watch(store, interval)
            _supervise(supervisor, command[0])
    with choice.load() as snapshot:
        if files:  # The command cannot hold them itself: ssh, for one, closes what it inherits.
            from confold._cli.supervisor import Supervisor

            _supervise(Supervisor(command, lambda: handover_of(snapshot), grace), command[0])
        environment = handover_of(snapshot).environment
        # Python ignores these two, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvpe(command[0] or "''", command, environment)
        except OSError as error:
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # Giving leases back uses sockets.
            sys.exit(_cannot_run(command[0], error))


def _supervise(supervisor: "Supervisor", program: str) -> NoReturn:
    try:
        status = supervisor.run()
    except OSError as error:
        sys.exit(_cannot_run(program, error))
    os._exit(status)  # Closing a store would wait for a poll, which may hang.


def _cannot_run(program: str, error: OSError) -> int:
    """Say why, and return the exit status."""
    if error.errno == errno.E2BIG:
        complain(
            "the variables together are more than the system can hold. "
            "Hand over fewer with --view, --allow or --deny."
        )
        return 2
    complain(f"cannot run {program}: {error.strerror}.")
    return 127 if error.errno == errno.ENOENT else 126
