"""A value is handed over as a file: on disk with -o, and in memory with `exec --file`."""

import json
import os
import stat
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from support.leaks import CANARY
from support.waiting import eventually

WRITERS = [["get", "a"], ["export", "-f", "json"], ["render", "t.j2"]]
each_writer = pytest.mark.parametrize("writer", WRITERS, ids=lambda words: words[0])
both_ways = pytest.mark.parametrize("mode", [[], ["--watch"]], ids=["once", "watching"])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")


@pytest.fixture(autouse=True)
def _project(write):
    write("a.yaml", f'a: 1\nnone:\ntls: {{key: "{CANARY}\\r\\n", blob: !!binary AP8K, v: 3.10}}')
    write("confold.yaml", "sources: [a.yaml]")
    write("t.j2", "{{ a }}")


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(
    ("path", "content"),
    [("tls.key", f"{CANARY}\r\n".encode()), ("tls.blob", b"\0\xff\n"), ("tls.v", b"3.10")],
)
def test_get_writes_the_exact_value(cli, path, content):
    result = cli("get", path, "-o", "out")
    assert (result.stdout, Path("out").read_bytes(), mode_of("out")) == ("", content, 0o600)
    command = [sys.executable, "-m", "confold", "get", path, "-o", "-"]
    assert subprocess.check_output(command) == content


@pytest.mark.parametrize(("path", "status"), [("absent", 1), ("none", 2)])
def test_get_leaves_the_old_file_if_there_is_no_value(cli, write, path, status):
    result = cli("get", path, "-o", write("out", "old"))
    assert (result.returncode, Path("out").read_text()) == (status, "old")
    assert path in result.stderr


@pytest.fixture
def inputs(write):
    sources = """
      - a.yaml
      - {include: part.yaml}
      - {url: .env, optional: true}
      - {url: unread.yaml, at: hidden}
      - {url: "dir://secrets", at: hidden}
      - {url: "conf.d/*.yaml", at: hidden}
      - {url: "deep/**/*.json", optional: true}
    """
    write("confold.yaml", f"sources:{sources}")
    write("part.yaml", "sources: []")
    for name in ("unread.yaml", "secrets/key", "conf.d/1.yaml", "far/key", "far/b.yaml"):
        write(name, "b: 1")
    write("conf.d/sub/note", "")
    write("deep/x/y/note", "")
    os.symlink("a.yaml", "link")
    os.symlink("../far/key", "secrets/linked")
    os.symlink("../far/b.yaml", "conf.d/2.yaml")
    os.symlink("../..", "deep/x/up")


def contents():
    paths = (Path(folder, name) for folder, _, names in os.walk(".") for name in names)
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("writer", "output"),
    [
        *((writer, name) for writer in WRITERS for name in ("a.yaml", "part.yaml")),
        *(([*WRITERS[2], "--watch"], name) for name in ("a.yaml", "part.yaml")),
        *((WRITERS[1], name) for name in ("confold.yaml", "link", ".env", "unread.yaml")),
        *((WRITERS[1], name) for name in ("secrets/key", "secrets/.new", "far/key", "far/b.yaml")),
        *((WRITERS[1], name) for name in ("conf.d/1.yaml", "conf.d/new.yaml", "deep/x/y/z.json")),
    ],
)
def test_no_input_is_replaced(cli, inputs, writer, output):
    before = contents()
    result = cli(*writer, "--deny", "hidden", "-o", output)
    assert (result.returncode, contents()) == (2, before)
    assert "Give -o another file" in result.stderr


@pytest.mark.parametrize(
    "output", ["conf.d/sub/a.yaml", "conf.d/.a.yaml", "conf.d/a.txt", "a.json", ".env --skip .env"]
)
def test_a_file_beside_the_inputs_is_written(cli, inputs, output):
    assert cli("get", "a", "-o", *output.split()).stderr == ""
    assert Path(output.split()[0]).read_text() == "1"


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["get a -s '{url: \"-\", format: yaml}'", "render -"])
def test_the_file_of_standard_input_is_not_replaced(write, arguments):
    line = f"{sys.executable} -m confold {arguments} -o in < {write('in', 'a: 1')}"
    assert "Give -o another file" in subprocess.getoutput(line)
    assert Path("in").read_text() == "a: 1"


@each_writer
def test_the_mode_is_as_asked_whatever_the_umask_and_the_old_file(cli, writer):
    assert cli(*writer, "-o", "out", "--mode", "0644", umask=0o077).returncode == 0
    assert mode_of("out") == 0o644
    assert cli(*writer, "-o", "out", umask=0).returncode == 0
    assert mode_of("out") == 0o600


@pytest.mark.parametrize(
    "options",
    [*(["-o", "out", "--mode", m] for m in ("u+r", "4755", "648")), ["--mode", "644"], ["-o", ""]],
)
def test_a_bad_mode_or_output_is_refused(cli, options):
    result = cli("get", "a", *options)
    assert (result.returncode, result.stdout, os.path.exists("out")) == (2, "", False)
    assert options[-2] in result.stderr


@as_root
@each_writer
def test_a_replaced_file_keeps_its_owner_and_group(cli, write, writer):
    os.chown(write("out", "old"), 1234, 5678)
    assert cli(*writer, "-o", "out", "--mode", "640").returncode == 0
    status = os.stat("out")
    assert (status.st_uid, status.st_gid, mode_of("out")) == (1234, 5678, 0o640)
    assert "1" in Path("out").read_text()


@as_root
def test_a_strangers_file_in_a_folder_like_tmp_gets_no_secret(cli, write):
    os.chown(write("open/out", "old"), 1234, 5678)
    os.chmod("open", 0o1777)
    assert "another user's" in cli("get", "tls.key", "-o", "open/out").stderr
    assert (os.listdir("open"), Path("open/out").read_text()) == (["out"], "old")


@as_root
@linux_only
def test_a_file_whose_owner_cannot_be_kept_stays(write):
    os.chown(write("out", "old"), 1234, 5678)
    command = [sys.executable, "-m", "confold", "get", "a", "-o", "out"]
    result = subprocess.run(["setpriv", "--bounding-set=-chown", *command], capture_output=True)
    assert (result.returncode, Path("out").read_text()) == (2, "old")
    assert b"cannot keep its owner" in result.stderr


READER = """
import json, os, subprocess
os.closerange(3, 1024)  # As ssh does.
files = {name: os.environ[name] for name in ("KEY", "BLOB")}
read = {n: subprocess.check_output(["cat", p], close_fds=True).hex() for n, p in files.items()}
print(json.dumps([read, os.stat(files["KEY"]).st_mode, dict(os.environ)]))
"""


@linux_only
@both_ways
def test_the_command_and_its_children_get_a_private_file_in_place_of_the_value(
    cli, write, setenv, mode
):
    write("confold.yaml", "sources: [a.yaml, 'env://APP_']")
    setenv(APP_TLS__KEY=f"{CANARY}\n")
    files = ["--file", "KEY=TLS.key", "--file", "BLOB=tls.blob"]
    result = cli("exec", *mode, *files, "--", sys.executable, "-c", READER)
    read, permissions, environment = json.loads(result.stdout)
    assert read == {"KEY": f"{CANARY}\n".encode().hex(), "BLOB": "00ff0a"}
    assert permissions == stat.S_IFREG | 0o400
    assert CANARY not in str(environment)
    assert [name for name in environment if name.startswith("TLS_")] == ["TLS_V"]


@linux_only
def test_a_stale_variable_does_not_stand_in_for_a_file(cli, write, setenv):
    write("a.yaml", "tls: {key: k, v: 1}\npath: p")
    setenv(TLS_KEY="stale", APP_TLS_KEY="stale")
    script = ["sh", "-c", 'echo "$TLS_KEY,$APP_TLS_KEY,$APP_TLS"; printenv PATH']
    options = ["exec", "--file", "K=tls.key", "--file", "P=path"]
    assert cli(*options, *script).stdout == f",stale,\n{os.environ['PATH']}\n"
    assert cli(*options, "--prefix", "APP_", *script).stdout.startswith("stale,,\n")
    assert ',{"v": 1}\n' in cli(*options, "--prefix", "APP_", "--json", "tls", *script).stdout


@linux_only
def test_a_file_holds_a_subtree_or_what_no_variable_can(cli, write):
    big = "\0" + "x" * 2**18
    write("a.yaml", json.dumps({"big": big, "account": {"id": 1}}))
    script = 'cat "$BIG" "$A"; echo "$ACCOUNT_ID"; exit 7'
    result = cli("exec", "--file", "BIG=big", "--file", "A=account", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (7, big + '{"id": 1}\n')
    assert cli("exec", "--file", "BIG=big", "--", "no-such").returncode == 127


@as_root
@linux_only
def test_another_user_cannot_read_the_file(cli):
    script = 'setpriv --reuid=1234 --regid=1234 --clear-groups cat "$KEY"'
    result = cli("exec", "--file", "KEY=tls.key", "--", "sh", "-c", script)
    assert (result.stdout, "Permission denied" in result.stderr) == ("", True)


@linux_only
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["KEY"], "NAME=PATH"),
        (["KEY="], "NAME=PATH"),
        (["a b=a"], "NAME=PATH"),
        (["KEY=tls.kye"], "tls.kye is missing"),
        (["KEY=none"], "none (a.yaml:2)"),
        (["KEY=tls.key", "--deny", "tls.key"], "tls.key is missing"),
        (["A=tls.key"], "gives the name A too"),
        (["BASH_ENV=tls.key"], "steers"),
        (["K=a", "--file", "K=tls.key"], "two values"),
    ],
)
def test_nothing_runs_after_a_bad_file(cli, options, words):
    result = cli("exec", "--file", *options, "--", "touch", "ran")
    assert (result.returncode, os.path.exists("ran")) == (2, False)
    assert words in result.stderr
    assert CANARY not in result.stderr


def lines(name):
    return Path(name).read_text().splitlines() if os.path.exists(name) else []


@linux_only
@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("victim", ["confold", "command"])
def test_the_key_is_never_on_disk_and_is_gone_after_a_kill(setenv, tmp_path, mode, victim):
    key = uuid.uuid4().hex
    setenv(APP_KEY=key, TMPDIR=str(tmp_path), XDG_RUNTIME_DIR=str(tmp_path))
    command = [sys.executable, "-m", "confold", "exec", "-s", "env://APP_", "--file", "K=key"]
    script = 'echo "$$ $K" > log; exec sleep 60'
    with subprocess.Popen([*command, *mode, "sh", "-c", script], start_new_session=True) as process:
        try:
            pid, path = eventually(lambda: lines("log"))[0].split()
            assert Path(path).read_text() == key
            assert (os.stat(path).st_nlink, os.readlink(path)[:7]) == (0, "/memfd:")
            os.kill(process.pid if victim == "confold" else int(pid), 9)
            assert process.wait(20) == (-9 if victim == "confold" else 137)
        finally:
            process.kill()
    assert not os.path.exists(path)
    eventually(lambda: not os.path.exists(f"/proc/{pid}/fd/0"))
    assert subprocess.run(["grep", "-rq", key, tmp_path, os.environ["HOME"]]).returncode == 1


@linux_only
@pytest.mark.slow
def test_a_rotated_file_restarts_the_command_which_keeps_the_old_one_until_it_ends(write):
    write("a.yaml", "key: one")
    note = 'echo "$(cat "$K")" >> log'
    script = f"trap '{note}; exit' TERM; {note}; while :; do sleep 0.05; done"
    command = [sys.executable, "-m", "confold", "exec", "--watch", "--interval", "0.05"]
    with subprocess.Popen([*command, "--file", "K=key", "sh", "-c", script]) as process:
        try:
            eventually(lambda: lines("log"))
            write("a.yaml", "key: two")
            eventually(lambda: lines("log") == ["one", "one", "two"])
            held = [os.path.realpath(one) for one in Path(f"/proc/{process.pid}/fd").iterdir()]
            assert sum("memfd" in one for one in held) == 1
        finally:
            process.terminate()
