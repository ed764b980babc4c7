"""Threads are bounded and plain, and the core learns of a backend only what it declares."""

import contextvars
import logging
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import confold
from confold import Filtered, Source
from support.leaks import CANARY, fails
from support.memory import Memory, plugin
from support.waiting import eventually


class Calling(confold.Backend):
    def __init__(self, read, **attributes):
        self.read = read
        vars(self).update(attributes)


@pytest.fixture
def released():
    """An event for a backend to hang on, which is set when the test ends."""
    event = threading.Event()
    yield event
    event.set()


def test_a_source_that_hangs_has_one_call_in_flight_over_many_reloads(released):
    calls = []

    def read(request):
        calls.append(request)
        return {"a": 1} if len(calls) == 1 or released.wait() else {}

    before = threading.active_count()
    with confold.Store(Source(Calling(read), timeout=0.2)) as store:
        store.on_error(lambda error: None)
        for _ in range(3):
            with fails("unavailable", "no answer"):
                store.reload()
        assert len(calls) == 2
        eventually(lambda: threading.active_count() <= before + 1)
        released.set()
        assert store.reload()["a"] == 1


def test_a_request_that_is_given_up_on_is_told_to_stop():
    stopped = threading.Event()

    def read(request):
        with request.interruptible(stopped.set):
            stopped.wait(30)

    with fails("unavailable", "no answer"):
        confold.load(Source(Calling(read), timeout=0.2))
    assert stopped.is_set()


@pytest.mark.parametrize("url", ["slow://quick", "a.yaml"])
@pytest.mark.slow
def test_waiting_for_a_thread_is_not_the_sources_time(write, released, url):
    def make(source):
        return Calling(lambda request: {"a": source.path == "quick" or released.wait()})

    write("a.yaml", "a: 1")
    hung = [Source(f"slow://{n}", timeout=0.6) for n in range(confold.Request.concurrency)]
    with pytest.raises(confold.UnavailableError) as caught:
        confold.load(*hung, Source(url, timeout=0.4), plugins={"slow": plugin(make)})
    assert len(str(caught.value).splitlines()) == len(hung)


def test_references_to_a_store_that_hangs_cost_one_timeout(released):
    calls = []

    def make(source):
        return Calling(lambda _: {} if source.path == "ok" else calls.append(1) or released.wait())

    backends = {"kv": plugin(lambda source: Calling(make(source).read, secret=True))}
    data = {f"k{n}": f"${{secret:kv:{n}}}" for n in range(100)}
    with fails("unavailable"):
        confold.load(Source("kv://ok", timeout=0.3), Source(data, expand=True), plugins=backends)
    assert len(calls) < 100


def test_one_bound_on_threads_holds_for_a_whole_load():
    counts, before = [], threading.active_count()

    def entry(number):
        counts.append(threading.active_count() - before)
        time.sleep(0.005)
        return number

    trees = plugin(lambda source: Calling(lambda r: {source.scheme: r.map(entry, range(100))}))
    config = confold.load(
        *(f"{name}://" for name in "abcdef"), plugins=dict.fromkeys("abcdef", trees)
    )
    assert config.to_dict() == {name: list(range(100)) for name in "abcdef"}
    assert 6 < max(counts) <= 96 + 6  # A thread that has no more work may not have ended yet.


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_a_process_that_cannot_start_a_thread_goes_on_with_those_it_has(monkeypatch, threads):
    start, started = threading.Thread.start, []

    def limited(thread):
        if len(started) >= threads:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))

    monkeypatch.setattr(threading.Thread, "start", limited)
    sources = [Calling(lambda r, n=n: {f"k{n}": r.map(abs, range(-5, 0))}) for n in range(6)]
    assert confold.load(*sources).to_dict() == {f"k{n}": [5, 4, 3, 2, 1] for n in range(6)}


@pytest.mark.slow
def test_a_store_can_be_closed_and_a_load_made_at_exit(write):
    code = """
import atexit, confold
class Closing(confold.Backend):
    def read(self, request): return {}
    def close(self): print("closed")
atexit.register(confold.Store(Closing()).close)
atexit.register(lambda: print(confold.load("a.yaml")["a"]))
"""
    write("a.yaml", "a: loaded")
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("loaded\nclosed\n", "")


def test_a_refusal_of_one_entry_is_reported_although_another_hangs(released):
    def entry(number):
        if number == 0:
            raise confold.DeniedError("entry 0 is denied.")
        released.wait()

    with fails("denied", "entry 0"):
        confold.load(Source(Calling(lambda r: r.map(entry, [1, 0, 2])), timeout=0.5))


@pytest.mark.parametrize("name", ["sdk.core", "sdk.core.made.late"])
def test_a_muted_logger_and_its_children_are_dropped_only_during_requests(caplog, name):
    def log(text):
        logging.getLogger(name).warning(text)
        logging.getLogger("sdk.corel").warning("a neighbour")

    with caplog.at_level(logging.INFO):
        read = Calling(lambda r: {"x": r.map(log, [CANARY] * 3)}, loggers=("sdk.core",))
        confold.load(read)
        log("the program's own")
    assert caplog.messages == ["a neighbour"] * 3 + ["the program's own", "a neighbour"]


def test_a_backend_sees_the_callers_context_and_is_traced():
    tenant, traced = contextvars.ContextVar("tenant"), set()
    tenant.set("acme")

    def read(request):
        return {"tenants": request.map(lambda _: tenant.get(), range(3))}

    before = threading.gettrace()
    threading.settrace(lambda frame, *_: traced.add(frame.f_code))  # As coverage.py does.
    try:
        assert confold.load(Calling(read))["tenants"] == ["acme"] * 3
    finally:
        threading.settrace(before)
    assert read.__code__ in traced


def test_a_backend_that_cannot_say_where_it_reads_is_refused_a_cache(setenv):
    setenv(CONFOLD_CACHE_KEY="k" * 43 + "=", CONFOLD_CACHE_DIR="cache")
    given = {"kv": plugin(lambda source: Memory({}))}
    for sources in (
        [Source(Memory({"a": 1}), cache=60)],
        [Source(Memory({"a": n}, address="one server"), cache=60) for n in (1, 2)],
        [Source("kv://a", options={"client": object()}, cache=60)],
    ):
        with fails("invalid_source", "cannot cache", "`address`"):
            confold.load(*sources, plugins=given)
    backends = [Memory({name: 1}, address=name) for name in "ab"]
    confold.load(*(Source(one, cache=60) for one in backends))
    backends[0].data = confold.UnavailableError("down")
    assert confold.load(Source(backends[0], cache=60, timeout=0.2)).to_dict() == {"a": 1}


@pytest.mark.parametrize("setting", [{"at": "svc"}, {"names": "dotted"}, {"prefix": "A"}])
@pytest.mark.parametrize(
    "inner",
    [Filtered({"db": {"password": CANARY}}, deny="*.password"), Source({"a": 1}, secret="*")],
)
def test_keys_cannot_be_moved_away_from_the_patterns_inside(inner, setting):
    with fails("invalid_source", "patterns"):
        Source(inner, **setting)
    assert not confold.load(Source(inner, name="renamed")).has("db.password")


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({}, "blob://c/x#y"),
        ({"shown_options": ["tier"]}, "blob://c/x#y?tier=hot"),
        ({"own_query": True, "known_options": ()}, "blob://c/x"),
    ],
)
def test_a_backend_says_what_of_its_url_may_be_shown(attributes, name):
    url = f"blob://c/x#y?code={CANARY}&tier=hot"
    given = {"blob": plugin(lambda source: Memory({"a": 1}, **attributes))}
    assert confold.load(url, plugins=given).origin("a").source == name
    assert confold.load(url, plugins=given, skip=url).keys() == []


TYPES = {
    "text": str,
    "count": int,
    "flag": bool,
    "file": Path,
    "mode": (1, "a"),
    "lock": type(None),
}


def options(**given):
    backend = Calling(lambda request: seen.update(backend.options_of(request.source)) or {})
    backend.known_options, seen = TYPES, {}
    confold.load(Source(backend, options=given))
    return seen


def test_options_arrive_as_their_declared_types():
    assert options(text=5, count="7", flag="TRUE", file="a/../b", mode="1", lock=None) == {
        "text": "5",
        "count": 7,
        "flag": True,
        "file": Path.cwd() / "b",
        "mode": 1,
    }


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("value", ["", [CANARY], 1.5])
def test_an_option_of_another_type_is_refused(name, value):
    with fails("invalid_source", f"`{name}` must be"):
        options(**{name: value})


def test_a_watch_polls_in_the_callers_context():
    tenant, seen = contextvars.ContextVar("tenant", default="nobody"), []
    tenant.set("acme")
    with (
        confold.Store(Calling(lambda _: seen.append(tenant.get()) or {})) as store,
        store.watch(0.01),
    ):
        eventually(lambda: len(seen) > 2)
    assert set(seen) == {"acme"}


def test_plugins_share_an_object_only_under_a_class():
    def make(source):
        keys = {"plain": "client", "class": (Calling, 1)}
        return Calling(
            lambda r: {source.scheme: {k: r.shared(keys[k], lambda: source.scheme) for k in keys}}
        )

    config = confold.load("x://", "y://", plugins=dict.fromkeys("xy", plugin(make)))
    assert (config["x.plain"], config["y.plain"], config["x.class"]) == (
        "x",
        "y",
        config["y.class"],
    )


def test_closing_is_muted_and_reaches_a_client_that_was_made_too_late(caplog, released):
    closed = []

    class Client:
        def close(self):
            closed.append(logging.getLogger("sdk").warning(CANARY))

    confold.load(Calling(lambda r: r.shared("a", Client) and {}, loggers=["sdk"]))
    late = Calling(lambda r: r.shared("a", lambda: released.wait() and Client()), loggers=["sdk"])
    with fails("unavailable"):
        confold.load(Source(late, timeout=0.1))
    released.set()
    eventually(lambda: len(closed) == 2)
    assert CANARY not in caplog.text


@pytest.mark.parametrize("url", ["x://https://me:{}@h/p", "x://h/p#token={}"])
def test_a_credential_deeper_in_a_url_is_not_shown(url):
    config = confold.load(url.format(CANARY), plugins={"x": plugin(lambda _: Memory({"a": 1}))})
    assert CANARY not in config.origin("a").source


def test_a_path_option_stays_where_it_was_and_has_its_own_cache_entry(setenv, write, monkeypatch):
    setenv(CONFOLD_CACHE_KEY="k" * 43 + "=", CONFOLD_CACHE_DIR=str(Path("cache").absolute()))
    down = []

    class Reading(confold.Backend):
        known_options = {"file": Path}  # noqa: RUF012

        def read(self, request):
            if down:
                raise confold.UnavailableError("down")
            return {"text": self.options_of(request.source)["file"].read_text()}

    stores = {}
    for name in "ab":
        write(f"{name}/db", name)
        manifest = write(
            f"{name}/m.yaml", "sources: [{url: 'x://?file=db', cache: 60, timeout: 0.2}]"
        )
        stores[name] = confold.Store(manifest=manifest, plugins={"x": plugin(lambda _: Reading())})
    down.append(True)
    assert (
        confold.load(manifest="a/m.yaml", plugins={"x": plugin(lambda _: Reading())})["text"] == "a"
    )
    down.clear()
    monkeypatch.chdir("b")
    assert stores["a"].reload()["text"] == "a"


def test_a_write_that_times_out_says_that_it_may_yet_land(released):
    class Slow(Memory):
        def write(self, request, document, data):
            released.wait()

        def blank(self, request, path):
            return confold.Document(None, path)

    source = Source(Slow({"a": 1}), writable=True, timeout=0.2)
    with confold.Store(source) as store, fails("unavailable", "may yet be written"):
        store.apply(store.plan({"a": 2}))
    with confold.Store(Source(Slow([]), writable=True)) as store, fails("read_only", "no document"):
        store.plan({"a": 2})
