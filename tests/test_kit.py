"""The kit passes a sound backend, and fails one with a fault."""

import pytest

SUITE = """
import json, logging, urllib.request
from http.client import HTTPException

import pytest

import confold
from confold.testing import BackendContract

FAULT = {fault!r}
PAGE = 50
STORE = {{}}


class Paged(confold.Backend):
    known_options = None if FAULT == "takes any option" else ("address",)

    def read(self, request):
        source = request.source
        if "address" in source.options:
            return self.from_server(source.options["address"])
        if source.path == "locked":
            if FAULT == "swallows a denial":
                return {{}}
            if FAULT == "takes denied for absent":
                raise confold.NotFoundError("there is nothing.")
            detail = STORE if FAULT == "leaks a value" else ""
            raise confold.DeniedError(f"permission denied. {{detail}}")
        if source.path == "absent":
            if FAULT == "takes absent for empty":
                return {{}}
            raise confold.NotFoundError("there is nothing.")
        if FAULT == "logs a value":
            logging.getLogger("sdk").debug("got %s", STORE)
        names = sorted(STORE)[: PAGE if FAULT == "ignores paging" else None]
        depth = 2 if FAULT == "prunes too much" else 1
        wanted = [name for name in names if request.wants([name], depth)]
        return request.map(self.document, wanted)

    def document(self, name):
        fields = {{k: v.strip() if FAULT == "trims" else v for k, v in STORE[name].items()}}
        return confold.Document(fields, (name,), location=name, state=dict(STORE[name]))

    def from_server(self, address):
        try:
            with urllib.request.urlopen(address) as reply:
                return json.loads(reply.read())
        except (OSError, HTTPException, ValueError) as error:
            if FAULT == "swallows an outage":
                return {{}}
            said = getattr(error, "doc", "") if FAULT == "quotes a reply" else ""
            raise confold.TLSError(f"no proper reply. {{said}}")  # Not retried, to be quick.

    def changed(self, request, documents):
        return FAULT != "misses a change"

    def blank(self, request, path):
        return confold.Document(None, path[:1], location=path[0])

    def write(self, request, document, data):
        if STORE.get(document.location) != document.state and FAULT != "overwrites":
            raise confold.ConflictError("it changed.")
        STORE[document.location] = data


class Plugin:
    @confold.hookimpl
    def confold_backend(self, source):
        return Paged()


class TestPaged(BackendContract):
    plugins = {{"paged": Plugin()}}
    writes = True

    @pytest.fixture(autouse=True)
    def _empty(self):
        STORE.clear()

    def put(self, data):
        STORE.update(data)
        return "paged://open"

    def absent(self):
        return "paged://absent"

    def denied(self, data):
        self.put(data)
        return "paged://locked"

    def served_by(self, address):
        return confold.Source("paged://open", options={{"address": address}})
"""


@pytest.fixture
def run_kit(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run_kit(fault, *options):
        pytester.makepyfile(test_paged=SUITE.format(fault=fault))
        # In this process, pytester would forget the modules that confold imports on first use.
        return pytester.runpytest_subprocess("-q", "-rf", "--tb=line", *options)

    return run_kit


def test_a_sound_backend_passes_every_test(run_kit):
    result = run_kit(None)
    assert set(result.parseoutcomes()) == {"passed"}


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        ("swallows a denial", "denied_is_not_absent"),
        ("takes denied for absent", "denied_is_not_absent"),
        ("leaks a value", "denied_is_not_absent"),
        ("quotes a reply", "a_nonsense_reply_is_an_error"),
        ("logs a value", "values_arrive_as_stored"),
        ("ignores paging", "every_page_is_read"),
        ("takes absent for empty", "absent_is_not_found"),
        ("swallows an outage", "a_server_error_is_unavailable"),
        ("prunes too much", "filtering_while_reading"),
        ("trims", "values_arrive_as_stored"),
        ("takes any option", "an_unknown_option_is_refused"),
        ("misses a change", "a_reload_sees_a_change"),
        ("overwrites", "a_write_over_someone_elses_is_a_conflict"),
    ],
)
def test_a_faulty_backend_fails(run_kit, fault, test):
    run_kit(fault, "-k", test).stdout.fnmatch_lines([f"FAILED *::test_{test}*"])
