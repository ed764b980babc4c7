import datetime
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import confold
from confold import Document, Source
from support.leaks import CANARY, fails
from support.memory import Memory


def test_a_glob_gives_a_layer_for_each_match_in_name_order(write):
    for name in ("20-b.YAML", "10-a.yaml", ".hidden.yaml", "30.txt", "40.yaml/x", "sub/50.yaml"):
        write(f"conf.d/{name}", f"last: {name}\n'{name[:2]}': 1")
    config = confold.load("conf.d/*.yaml")
    assert config.to_dict() == {"last": "20-b.YAML", "10": 1, "20": 1}
    assert confold.load("conf.d/**/*.yaml")["last"] == "sub/50.yaml"


def test_a_path_that_exists_is_literal(write):
    write("a1.yaml", "a: glob")
    assert confold.load(write("a[1].yaml", "a: literal"))["a"] == "literal"
    write("dir[1]/x.yaml", "a: inside")
    assert confold.load("dir[1]/*.yaml")["a"] == "inside"


def test_a_file_can_be_a_path_or_a_url(write):
    path = Path(write("my conf?.yaml", "a: 1")).absolute()
    assert confold.load(path)["a"] == confold.load(path.as_uri())["a"] == 1


@pytest.mark.parametrize("url", ["absent.yaml", "absent/*.yaml", "*.toml", "a.yaml/b.yaml"])
def test_optional_forgives_what_is_not_found(write, url):
    write("a.yaml", "a: 1")
    with fails("not_found", url):
        confold.load(url)
    assert confold.load(Source(url, optional=True)).keys() == []


@pytest.mark.parametrize(
    "error", [confold.DeniedError("no"), confold.UnavailableError("no"), confold.ParseError("no")]
)
def test_optional_forgives_nothing_else(error):
    with fails(error.reason, "cannot read store: no") as caught:
        confold.load(
            {"pw": "placeholder"}, Source(Memory(error), name="store", optional=True, timeout=0.3)
        )
    assert caught.value.source == "store"


def test_a_folder_is_not_a_file(write):
    write("conf.d/a.yaml", "a: 1")
    with fails("invalid_source", "folder", "glob"):
        confold.load(Source("conf.d", optional=True))


def test_require_is_met_only_by_the_source_itself_after_its_filter():
    low, data = {"db": {"password": "placeholder"}}, {"db": {"password": CANARY, "host": "h"}}
    assert confold.load(low, Source(data, require=["db.password", "DB.*", "db.*"])).has("db.host")
    for source in (
        Source({"db": {"host": "h"}}, name="store", require="db.password"),
        Source(data, name="store", require="db.password", deny="db.password"),
        Source("absent.yaml", name="store", require="db.password", optional=True),
    ):
        with fails("missing", "store", "db.password"):
            confold.load(low, source)


def test_when_several_sources_fail_the_error_is_the_lowest_ones_and_names_all(write):
    denied = Source(Memory(confold.DeniedError("no")), name="store")
    with fails("parse_error", "bad.json", "store", "absent.yaml") as caught:
        confold.load(write("bad.json", "{"), denied, "absent.yaml")
    assert caught.value.source == "bad.json"


def test_sources_are_fetched_side_by_side_and_folded_in_order():
    together = threading.Barrier(4, timeout=5)

    class Meeting(Memory):
        def read(self, request):
            together.wait()
            time.sleep(0.05 / self.data["n"])
            return self.data

    assert confold.load(*(Meeting({"n": n}) for n in (1, 2, 3, 4)))["n"] == 4


def test_the_entries_of_a_tree_are_one_layer():
    entries = [
        Document({"replica": 1}, ("db",), location="one"),
        Document({"a": 1}, ("db", "replica"), location="two"),
    ]
    with fails("parse_error", "one", "two", "db.replica"):
        confold.load(Memory(entries))
    assert confold.load(Source(Memory(entries), deny="db.replica.a")).keys() == ["db.replica"]


def test_a_single_value_needs_a_mount():
    with fails("invalid_source", "`at`"):
        confold.load(Memory(Document("text")))
    assert confold.load(Source(Memory(Document("text")), at="a.b")).to_dict() == {
        "a": {"b": "text"}
    }


def test_a_secret_read_as_json_gives_only_the_place():
    source = Source(Memory(Document(f"pw={CANARY}")), name="store", format="json")
    with fails("parse_error", "store", "line 1, column 1"):
        confold.load(source)


def test_a_mapping_must_be_plain_data():
    assert confold.load({1: (2, 3), True + 1: None, None: b"x"}).to_dict() == {
        "1": [2, 3],
        "2": None,
        "null": b"x",
    }
    with fails("invalid_source", "a.b[0]", "date"):
        confold.load({"a": {"b": [datetime.date.max]}})
    with fails("parse_error", "twice"):
        confold.load({1: "a", "1": "b"})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Source("a.yaml", optionl=True), ["optionl", "optional"]),
        (lambda: Source("a.yaml", optional="yes"), ["true or false"]),
        (lambda: Source("a.yaml", secret="yes"), ["true or false"]),
        (lambda: Source("a.yaml", secret="True"), ["no quotes"]),
        (lambda: Source("a.yaml", timeout=0), ["seconds"]),
        (lambda: Source("a.yaml", names="snake"), ["dotted"]),
        (lambda: Source("a.yaml", encoding="hex"), ["encoding"]),
        (lambda: Source("a.yaml", document=-1), ["index"]),
        (lambda: Source(""), ["blank"]),
        (lambda: ["a.yaml"], ["list", "its own argument"]),
        (lambda: "nosuch://x", ["nosuch", "vault"]),
        (lambda: "env://APP_?colour=red", ["colour"]),
        (lambda: "env://APP_?a=1&a=2", ["twice"]),
        (lambda: Source({"a": 1}, prefix="A"), ["names: env"]),
    ],
)
def test_a_source_that_is_set_up_wrongly_says_what_would_be_right(make, words):
    with fails("invalid_source", *words):
        confold.load(make())


@pytest.mark.parametrize("url", ["vault://secret/app", "s3://bucket/a.yaml", "{address}/a.yaml"])
def test_a_store_that_never_answers_ends_the_command_at_the_timeout(write, cli, setenv, url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        setenv(VAULT_ADDR=address, VAULT_TOKEN="token", AWS_ENDPOINT_URL=address)
        source = f"{{url: '{url.format(address=address)}', timeout: 3, optional: true}}"
        write("confold.yaml", f"sources: [{write('a.yaml', 'pw: placeholder')}, {source}]")
        result = cli("get", "pw")
    assert (result.returncode, result.stdout) == (2, "")
    assert "timeout" in result.stderr


def test_a_pipe_that_nobody_writes_to_times_out():
    os.mkfifo("pipe.yaml")
    with fails("unavailable", "no answer"):
        confold.load(Source("pipe.yaml", timeout=0.2))
    os.close(os.open("pipe.yaml", os.O_WRONLY))


def test_a_yaml_load_imports_only_the_libraries_that_it_needs(write):
    code = f"""
import sys
at_start = set(sys.modules)
import confold
confold.load({write("a.yaml", "a: 1")!r})
print(*(name for name in sys.modules.keys() - at_start if hasattr(sys.modules[name], "__file__")))
"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in modules if not name.startswith("confold")}
    assert packages - sys.stdlib_module_names == {"pluggy", "yaml"}
    assert not packages & {"configparser", "tomllib"}


def test_optional_does_not_drop_a_source_because_one_entry_vanished(write):
    os.mkdir("conf")
    os.mkfifo("conf/1.yaml")
    write("conf/2.yaml", "other: 1")

    def delete_then_supply():
        with open("conf/1.yaml", "w") as pipe:
            os.unlink("conf/2.yaml")
            pipe.write("pw: real")

    threading.Thread(target=delete_then_supply).start()
    assert confold.load({"pw": "placeholder"}, Source("conf/*", optional=True))["pw"] == "real"

    class Careless(confold.Backend):
        def read(self, request):
            return request.map(lambda _: Memory(confold.NotFoundError("no")).read(request), "ab")

    with fails("not_found"):
        confold.load(Source(Careless(), optional=True))


def test_failures_of_the_fold_are_reported_together_too(setenv):
    setenv(APP_A="maybe")
    with fails("missing", "defaults", "APP_A"):
        confold.load(Source({"a": True}, name="defaults", require="b"), "env://APP_")
