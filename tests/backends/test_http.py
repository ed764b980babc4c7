"""The http and https backend, against servers on loopback."""

import base64
import gzip
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email.utils import formatdate
from pathlib import Path

import pytest

import confold
from confold.testing import BackendContract
from support.http_stub import Reply, Stub
from support.keys import Identity
from support.leaks import CANARY, fails
from support.waiting import eventually

DOCUMENT = Reply(body="a: 1\n")
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def site():
    """Return a function that starts a server with one reply, or a function of the request."""
    with ExitStack() as stack:

        def site(reply=DOCUMENT, tls=None):
            return stack.enter_context(Stub(reply if callable(reply) else lambda _: reply, tls))

        yield site


def load(server, path="/app.yaml", timeout=5, optional=False, **options):
    url = server.address + path
    return confold.load(confold.Source(url, options=options, timeout=timeout, optional=optional))


def moved(location, status=302):
    return Reply(status, headers={"Location": location})


def tagged(etag, body):
    def respond(asked):
        if asked.headers["If-None-Match"] == etag:
            return Reply(304, headers={"ETag": etag})
        return Reply(200, body, {"ETag": etag})

    return respond


class TestContract(BackendContract):
    @pytest.fixture(autouse=True)
    def _server(self, site):
        self.server = site(Reply(404))
        self.url = f"{self.server.address}/app.json"

    def put(self, data):
        body = json.dumps(data)
        self.server.respond = tagged(f'"{hash(body)}"', body)
        return self.url

    def absent(self):
        return self.url

    def denied(self, data):
        self.server.respond = lambda _: Reply(403, json.dumps(data))
        return self.url

    def served_by(self, address):
        return f"{address}/app.json"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "reason"),
    [
        *[(status, "not_found") for status in (404, 410)],
        *[(status, "denied") for status in (401, 403)],
        *[(status, "unavailable") for status in (408, 429, 500, 502)],
        *[(status, "invalid_source") for status in (206, 302, 400)],
    ],
)
def test_each_status_has_its_reason(site, status, reason):
    with fails(reason, str(status)):
        load(site(Reply(status, f"a: {CANARY}")), timeout=0.3)


@pytest.mark.parametrize("fault", [Reply(503), Reply(429), None])
def test_a_passing_fault_is_ridden_out(site, fault):
    replies = iter([fault, DOCUMENT])
    assert load(site(lambda _: next(replies)))["a"] == 1


def test_too_many_requests_is_throttled(site):
    with pytest.raises(confold.ThrottledError):
        load(site(Reply(429)), timeout=0.3)


@pytest.mark.parametrize(
    ("path", "content_type", "body"),
    [
        ("/app.TOML?name=x.json#y.json", "application/json", "a = 'é'"),
        ("/my%20app.yaml", "text/plain", "a: é"),
        ("/config", "application/json; charset=utf-8", '{"a": "é"}'),
        ("/config.php", "application/vnd.acme+json", '{"a": "é"}'),
        ("", "text/x-yaml", "a: é"),
    ],
)
def test_the_format_comes_from_the_name_and_else_the_content_type(site, path, content_type, body):
    assert load(site(Reply(200, body, {"Content-Type": content_type})), path)["a"] == "é"


def test_the_sources_format_comes_first(site):
    url = site(Reply(body="a = 1")).address + "/app.json"
    assert confold.load(confold.Source(url, format="toml"))["a"] == 1


def test_an_unknown_format_asks_for_one(site):
    with fails("invalid_source", "Set `format`"):
        load(site(Reply(200, "a: 1", {"Content-Type": "text/html"})), f"/config?sig={CANARY}")


def test_the_query_is_sent_and_never_shown(site, caplog):
    caplog.set_level(logging.DEBUG)
    server, path = site(), f"/app.yaml?sig={CANARY}&x=a%2Fb+c"
    config = load(server, path)
    assert server.paths() == [path]
    assert config.origin("a").location == f"{server.address}/app.yaml"
    for reply, reason in [(Reply(403), "denied"), (None, "unavailable")]:
        with fails(reason):
            load(site(reply), path, timeout=0.3)
    assert CANARY not in caplog.text + str(config.explain("a"))


def test_a_user_in_the_url_is_sent_as_basic_authorization(site):
    server = site()
    config = confold.load(server.address.replace("//", f"//me:{CANARY}%2F%C3%A9@") + "/app.yaml")
    pair = base64.b64encode(f"me:{CANARY}/é".encode()).decode()
    assert server.asked[0].headers["Authorization"] == f"Basic {pair}"
    assert CANARY not in repr(config.origin("a"))


@pytest.mark.parametrize(
    "url", ["http:///a.yaml", "http://127.0.0.1:port/a.yaml", "http://[::1/a.yaml"]
)
def test_a_malformed_url_is_refused(url):
    with fails("invalid_source", "malformed"):
        confold.load(f"{url}?sig={CANARY}")


def test_the_bearer_token_is_read_for_each_request(site, setenv):
    server = site()
    setenv(APP_TOKEN="one\n")
    source = confold.Source(f"{server.address}/app.yaml", options={"token_env": "APP_TOKEN"})
    with confold.Store(source) as store:
        setenv(APP_TOKEN="two")
        store.reload()
    assert [a.headers["Authorization"] for a in server.asked] == ["Bearer one", "Bearer two"]


@pytest.mark.parametrize("token", [None, "", f"{CANARY}\nX-Other: 1", f"{CANARY}火"])
def test_a_missing_or_malformed_token_is_denied_without_a_request(site, setenv, token):
    server = site()
    if token is not None:
        setenv(APP_TOKEN=token)
    with fails("denied"):
        load(server, token_env="APP_TOKEN", optional=True)
    assert not server.asked


def test_netrc_is_never_read(site):
    (Path.home() / ".netrc").write_text("machine 127.0.0.1 login me password pw\n")
    server = site()
    load(server)
    assert "Authorization" not in server.asked[0].headers


def test_a_credential_follows_a_redirect_only_until_it_leaves_the_origin(site, setenv):
    setenv(APP_TOKEN="t")
    other = site(lambda _: moved(f"{home.address}/back"))
    routes = {"/app.yaml": moved("next"), "/next": moved(other.address, 307), "/back": DOCUMENT}
    home = site(lambda asked: routes[asked.path])
    assert load(home, token_env="APP_TOKEN")["a"] == 1
    assert [a.headers["Authorization"] for a in home.asked] == ["Bearer t", "Bearer t", None]
    assert "Authorization" not in other.asked[0].headers


def test_a_redirect_from_https_to_http_is_not_followed(site):
    identity, plain = Identity("server"), site()
    with pytest.raises(confold.TLSError, match="https to http"):
        load(site(moved(plain.address), identity.serving()), ca_bundle=identity.certificate)
    assert not plain.asked


@pytest.mark.parametrize("location", ["/app.yaml", f"file:///{CANARY}.yaml"])
def test_a_redirect_that_leads_nowhere_is_refused(site, location):
    with fails("invalid_source", "redirect"):
        load(site(moved(location)))


def test_a_ca_bundle_is_relative_to_the_manifest(site, write):
    os.mkdir("conf")
    server = site(tls=Identity("conf/ca").serving())
    sources = [{"url": f"{server.address}/app.yaml", "options": {"ca_bundle": "ca.pem"}}]
    manifest = write("conf/confold.yaml", json.dumps({"sources": sources}))
    assert confold.load(manifest=manifest)["a"] == 1


def test_requests_own_variable_names_the_default_bundle(site, setenv):
    identity = Identity("server")
    setenv(REQUESTS_CA_BUNDLE=identity.certificate)
    assert load(site(tls=identity.serving()))["a"] == 1


def test_an_untrusted_server_is_a_tls_error_and_is_tried_once(site):
    server = site(tls=Identity("server").serving())
    with pytest.raises(confold.TLSError, match="not trusted"):
        load(server, ca_bundle=Identity("other").certificate)
    assert len(server.connections) == 1


def test_a_certificate_for_another_name_is_a_tls_error(site):
    identity = Identity("server")
    server = site(tls=identity.serving())
    server.address = server.address.replace("127.0.0.1", "localhost")
    with pytest.raises(confold.TLSError, match="host name"):
        load(server, ca_bundle=identity.certificate)


@pytest.mark.slow
def test_a_hang_up_in_the_handshake_is_an_outage_and_no_tls_error():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/app.yaml"
        loading = pool.submit(confold.load, confold.Source(url, timeout=1))
        with listener.accept()[0] as connection:
            connection.recv(65536)
            listener.close()
        assert type(loading.exception()) is confold.UnavailableError


@pytest.mark.parametrize("content", [None, "not PEM"])
def test_an_unusable_ca_bundle_is_named(site, write, content):
    if content:
        write("ca.pem", content)
    with fails("invalid_source", "ca.pem"):
        load(site(tls=Identity("server").serving()), ca_bundle="ca.pem")


def test_a_replaced_ca_bundle_is_used_by_the_next_reload(site):
    identity = Identity("server")
    shutil.copy(identity.certificate, "ca.pem")
    url = site(tls=identity.serving()).address + "/app.yaml"
    with confold.Store(confold.Source(url, options={"ca_bundle": "ca.pem"})) as store:
        os.replace(Identity("other").certificate, "ca.pem")
        with pytest.raises(confold.TLSError):
            store.reload()


@pytest.fixture
def far(monkeypatch):
    """Return a function that gives a server a name which does not look like loopback."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.1", *rest))

    def far(server):
        server.address = server.address.replace("127.0.0.1", "config.invalid")
        return server

    return far


def test_the_environments_proxy_is_used_unless_no_proxy_exempts_the_host(site, far, setenv):
    server, proxy = far(site()), site(Reply(body="a: proxied"))
    setenv(HTTP_PROXY=proxy.address)
    assert load(server)["a"] == "proxied"
    setenv(NO_PROXY="config.invalid")
    assert load(server)["a"] == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost"])
@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_loopback_is_never_proxied(site, setenv, host, variable):
    server = site()
    server.address = server.address.replace("127.0.0.1", host)
    setenv(**{variable: site(Reply(body="a: proxied")).address})
    assert load(server)["a"] == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_credentials_is_denied_and_asked_once(site, far, setenv, scheme):
    proxy = site(Reply(407))
    setenv(ALL_PROXY=proxy.address.replace("//", f"//me:{CANARY}@"))
    with fails("denied", "the proxy answered 407") as caught:
        confold.load(f"{scheme}://config.invalid:9/app.yaml")
    assert (type(caught.value), len(proxy.asked)) == (confold.NoCredentialsError, 1)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_after_beyond_the_deadline_ends_the_load(site, status, as_date):
    when = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    server = site(Reply(status, headers={"Retry-After": when}))
    with fails("unavailable", str(status)) as caught:
        load(server)
    assert len(server.asked) == 1
    assert 500 < caught.value.retry_after <= 600


@pytest.mark.slow
def test_a_retry_after_within_the_deadline_is_waited_for(site):
    times = []

    def respond(asked):
        times.append(time.monotonic())
        return DOCUMENT if times[1:] else Reply(429, headers={"Retry-After": "1"})

    assert load(site(respond), timeout=20)["a"] == 1
    assert times[1] - times[0] >= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "secure", "start"),
    [
        ("http", False, b"HTTP/1.1 200 OK\r\nX-Slow: "),
        ("http", False, b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n"),
        ("http", False, b"HTTP/1.1 200 OK\r\n\r\na: 1\n"),
        ("https", True, b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n"),
        ("https", False, b"\x16\x03\x03\x3f\xff"),
    ],
    ids=["headers", "body", "body of no length", "body over TLS", "handshake"],
)
def test_a_server_that_trickles_keeps_no_socket_and_no_thread(scheme, secure, start):
    identity, before = Identity("server"), set(threading.enumerate())

    def trickle():
        connection = listener.accept()[0]
        if secure:
            connection = identity.serving().wrap_socket(connection, server_side=True)
        with connection, suppress(OSError):
            connection.recv(65536)
            connection.sendall(start)
            for _ in range(400):
                time.sleep(0.05)
                connection.sendall(b"#")
            return "still connected"
        return "hung up on"

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        serving = pool.submit(trickle)
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/app.yaml"
        with fails("unavailable"):
            confold.load(confold.Source(url, timeout=1, options={"ca_bundle": "server.pem"}))
        assert serving.result() == "hung up on"
    eventually(lambda: set(threading.enumerate()) <= before)


def test_the_systems_roots_are_trusted(site, setenv):
    identity = Identity("server")
    setenv(SSL_CERT_FILE=identity.certificate, REQUESTS_CA_BUNDLE="", CURL_CA_BUNDLE="")
    assert load(site(tls=identity.serving()))["a"] == 1


def test_gzip_is_decompressed(site):
    assert load(site(Reply(200, gzip.compress(b"a: 1"), GZIP)))["a"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, "a: 1\n", {"Content-Length": "50", "Connection": "close"}),
        Reply(200, "5\r\na: 1\n\r\n", {"Transfer-Encoding": "chunked", "Connection": "close"}),
        Reply(200, gzip.compress(b"a: 1\nb: 2\n", 0)[:-13], GZIP),
        Reply(200, "a: 1\n", GZIP),
    ],
    ids=["length", "chunked", "gzip", "garbled"],
)
def test_a_body_that_is_cut_off_is_refused(site, reply):
    with fails("unavailable", "cut off"):
        load(site(reply), timeout=0.3)


def test_the_limit_counts_decompressed_bytes_and_stops_early(site):
    server = site(Reply(200, gzip.compress(b"#" * 2**24) * 256, GZIP))  # 4 GiB
    started = time.monotonic()
    with fails("limit", "32 MiB"):
        load(server)
    assert time.monotonic() - started < 3


def test_a_poll_is_one_conditional_get_on_the_same_connection(site):
    server = site(tagged('"v1"', "a: 1"))
    with confold.Store(f"{server.address}/app.yaml") as store:
        before = store.config
        assert store.reload() is before
        server.respond = tagged('W/"v2"', "a: 2")
        assert store.reload()["a"] == 2
        assert store.config.origin("a").version == 'W/"v2"'
    assert [a.headers["If-None-Match"] for a in server.asked] == [None, '"v1"', '"v1"']
    assert len(server.connections) == 1


def test_an_etag_does_not_carry_over_to_a_new_redirect_target(site):
    routes = {"/1": tagged('"x"', "a: 1"), "/2": tagged('"x"', "a: 2")}
    routes["/app.yaml"] = lambda _: moved("/1")
    with confold.Store(site(lambda a: routes[a.path](a)).address + "/app.yaml") as store:
        routes["/app.yaml"] = lambda _: moved("/2")
        assert store.reload()["a"] == 2


def test_a_document_that_went_away_fails_the_reload(site):
    server = site(tagged('"v1"', "a: 1"))
    with confold.Store(f"{server.address}/app.yaml") as store:
        server.respond = lambda _: Reply(404)
        with fails("not_found"):
            store.reload()


def test_closing_a_store_closes_its_connection(site):
    server = site()
    store = confold.Store(f"{server.address}/app.yaml")
    store.close()
    deadline = time.monotonic() + 5
    while server.connections[0].fileno() != -1:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.parametrize("free", [0, 1])
def test_a_lack_of_file_descriptors_is_not_blamed_on_the_server(site, free):
    program = f"""
import confold, contextlib, os, resource
source = confold.Source("{site().address}/a.yaml", timeout=0.5)
confold.load(source)
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
with contextlib.suppress(OSError):
    while True:
        held.append(os.dup(1))
for descriptor in held[:{free}]:
    os.close(descriptor)
try:
    confold.load(source)
except confold.UnavailableError as error:
    print(error)
"""
    assert "too many open files" in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )
