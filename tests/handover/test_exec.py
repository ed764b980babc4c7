import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.leaks import CANARY
from support.waiting import eventually

PRINT_ENVIRONMENT = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
both_ways = pytest.mark.parametrize("mode", [[], ["--watch"]], ids=["replacing", "watching"])


@pytest.fixture(autouse=True)
def _project(write):
    write("a.yaml", "db: {poolSize: 5}")
    write("confold.yaml", "sources: [a.yaml]")


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "confold", "exec", *arguments]
    with open("stderr", "w") as errors:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=errors)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(20)


def lines(name):
    return Path(name).read_text().splitlines() if os.path.exists(name) else []


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


@both_ways
@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "exit 42"], 42), (["no-such"], 127), (["./a.yaml"], 126)]
)
def test_the_exit_status_is_the_childs(cli, mode, command, status):
    result = cli("exec", *mode, "--", *command)
    assert result.returncode == status
    assert ("cannot run" in result.stderr) is (status != 42)


@both_ways
def test_term_reaches_the_child_and_leaves_no_orphan(mode):
    with running(*mode, "--", "sh", "-c", "echo $$ > pid; exec sleep 60") as process:
        [pid] = eventually(lambda: lines("pid"))
        process.terminate()
        assert process.wait(20) == (143 if mode else -signal.SIGTERM)
    assert (int(pid) == process.pid) is (not mode)
    assert is_gone(pid)


@both_ways
def test_the_child_handles_its_own_signals(mode):
    script = "trap 'exit 7' USR1; echo up > log; while :; do sleep 0.05; done"
    with running(*mode, "--", "sh", "-c", script) as process:
        eventually(lambda: lines("log"))
        process.send_signal(signal.SIGUSR1)
        assert process.wait(20) == 7


@both_ways
def test_the_child_gets_the_streams_and_no_ignored_signal(cli, mode):
    result = cli("exec", *mode, "sh", "-c", "cat; yes | head -1", stdin="in\n")
    assert (result.stdout, result.stderr) == ("in\ny\n", "")


@both_ways
@pytest.mark.parametrize("arguments", [["-s", "absent.yaml"], ["--set", "path=/tmp"]])
def test_nothing_runs_if_the_load_or_a_name_fails(cli, mode, arguments):
    assert cli("exec", *mode, *arguments, "--", "touch", "ran").returncode == 2
    assert not os.path.exists("ran")


def test_what_the_child_inherits(cli, write, setenv):
    write("confold.yaml", "sources: [a.yaml, {url: 'env://APP_', deny: [denied]}]")
    setenv(APP_DENIED=CANARY, APP_HIDDEN=CANARY, CONFOLD_CACHE_KEY=CANARY, APP_KEPT="k")
    setenv(DB_POOL_SIZE="inherited", VAULT_TOKEN="token", LC_TIME="C")
    result = cli("exec", "--deny", "hidden", "--", *PRINT_ENVIRONMENT)
    assert CANARY not in result.stdout
    expected = {"DB_POOL_SIZE": "5", "KEPT": "k", "APP_KEPT": "k", "VAULT_TOKEN": "token"}
    assert expected.items() <= json.loads(result.stdout).items()
    clean = json.loads(cli("exec", "--clean", "--prefix", "X_", "--", *PRINT_ENVIRONMENT).stdout)
    assert {"PATH", "HOME", "LC_TIME", "X_DB_POOL_SIZE"} <= clean.keys()
    assert not {"VAULT_TOKEN", "APP_KEPT", "DB_POOL_SIZE"} & clean.keys()


def test_too_much_for_one_environment_is_an_error(cli, write):
    write("a.yaml", "\n".join(f"k{n}: {'x' * 100_000}" for n in range(100)))
    result = cli("exec", "true")
    assert result.returncode == 2
    assert "--deny" in result.stderr


def test_watch_restarts_the_child_only_when_its_environment_would_change(write):
    script = 'sleep 60 & echo "$DB_POOL_SIZE $!" >> log; wait'
    with running("--watch", "--interval", "0.05", "--", "sh", "-c", script) as process:
        eventually(lambda: lines("log"))
        for text, complaint in (("db: [", "invalid YAML"), ("path: x", "PATH")):
            write("a.yaml", text)
            eventually(lambda complaint=complaint: complaint in Path("stderr").read_text())
        write("a.yaml", "db: {poolSize: '5'}")
        write("a.yaml", "db: {poolSize: 6}")
        eventually(lambda: len(lines("log")) == 2)
        (first, grandchild), (second, _) = (line.split() for line in lines("log"))
        assert (first, second, process.poll()) == ("5", "6", None)
        assert is_gone(grandchild)


def test_watch_restarts_the_child_when_only_a_name_changes(write):
    script = 'echo "$DB_POOL_SIZE,$DB_POOLSIZE" >> log; exec sleep 60'
    with running("--watch", "--interval", "0.05", "--", "sh", "-c", script):
        eventually(lambda: lines("log"))
        write("a.yaml", "db: {poolsize: 5}")
        eventually(lambda: lines("log") == ["5,", ",5"])


def test_watch_kills_a_child_that_ignores_term(write):
    script = 'trap "" TERM; echo $$ >> log; [ $DB_POOL_SIZE = 6 ] && exit 3; sleep 60'
    with running("--watch", "--interval", "0.05", "--grace", "0.2", "sh", "-c", script) as process:
        [pid] = eventually(lambda: lines("log"))
        write("a.yaml", "db: {poolSize: 6}")
        assert process.wait(20) == 3
    assert is_gone(pid)
