"""The cluster and the credentials are those that kubectl would use."""

import json
import os
import re
import select
import shutil
import socket
import socketserver
import sys
import threading
import traceback
from pathlib import Path

import pytest

import confold
import confold_k8s
from support.etcd import encoded
from support.http_stub import Reply, Stub
from support.keys import Identity
from support.kubernetes import ADMIN_TOKEN, Kubernetes, Namespace
from support.leaks import CANARY

URL = "k8s:///secret/app"
V1 = "client.authentication.k8s.io/v1"


@pytest.fixture
def space(serve):
    space = Namespace(serve(Kubernetes))
    space.put({"a": "1"})
    return space


@pytest.fixture
def use(space, setenv):
    """Return a function that points KUBECONFIG at a file in the folder `kube`."""

    def use(user=None, **cluster):
        setenv(KUBECONFIG=space.server.kubeconfig("kube/config", user, cluster, space.name))

    return use


def data(path):
    return encoded(Path(path).read_bytes())


def failure(url=URL, **settings):
    with pytest.raises(confold.ConfigError) as caught:
        confold.load(confold.Source(url, optional=True, **settings))
    assert CANARY not in "".join(traceback.format_exception(caught.value))
    return caught.value


def test_the_file_in_the_home_folder_is_the_default(space, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    space.server.kubeconfig(Path.home() / ".kube/config", namespace=space.name)
    assert confold.load(URL)["a"] == "1"


def test_of_several_files_the_first_to_give_a_name_gives_all_of_it(space, write, setenv):
    first = f"""
current-context: mine
users: [{{name: test, user: {{tokenFile: token}}}}]
contexts: [{{name: mine, context: {{cluster: test, user: test, namespace: {space.name}}}}}]
"""
    write("first/token", f"{ADMIN_TOKEN}\n")
    second = space.server.kubeconfig("second/config", {"token": "wrong", "as": "nobody"})
    files = ["absent", write("empty", ""), "", write("first/config", first), second]
    setenv(KUBECONFIG=os.pathsep.join(files))
    assert confold.load(URL)["a"] == "1"
    with pytest.raises(confold.NotFoundError, match="namespace default"):
        confold.load(f"{URL}?context=test")
    assert "no context 'other'" in str(failure(f"{URL}?context=other"))


def test_a_token_file_beats_a_token_and_is_read_again(space, use, write):
    write("kube/token", ADMIN_TOKEN)
    use({"token": "wrong", "tokenFile": "token"})
    with confold.Store(URL) as store:
        write("kube/token", "revoked")
        with pytest.raises(confold.DeniedError, match="does not accept"):
            store.reload()


def test_a_token_stands_in_for_an_absent_token_file(use):
    use({"token": ADMIN_TOKEN, "tokenFile": "absent"})
    assert confold.load(URL)["a"] == "1"


@pytest.mark.parametrize("certificate_as_data", [False, True])
@pytest.mark.parametrize("key_as_data", [False, True])
def test_a_client_certificate_is_a_file_or_data(space, use, certificate_as_data, key_as_data):
    space.token("get")
    user, person = {}, space.server.person
    for name, path, as_data in [
        ("client-certificate", person.certificate, certificate_as_data),
        ("client-key", person.key, key_as_data),
    ]:
        user |= {f"{name}-data": data(path)} if as_data else {name: os.path.relpath(path, "kube")}
    ca = data(space.server.identity.certificate)
    use(user, **{"certificate-authority": None, "certificate-authority-data": ca})
    assert confold.load(URL)["a"] == "1"


def test_tls_server_name_is_expected_in_place_of_the_host(space, use):
    use(**{"tls-server-name": "127.0.0.1"})
    assert confold.load(URL)["a"] == "1"
    use(**{"tls-server-name": "other.test"})
    assert isinstance(failure(), confold.TLSError)


def test_proxy_url_carries_the_requests(space, use):
    asked = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(65536).split()[:2])
            with socket.create_connection(("127.0.0.1", space.server.port)) as server:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: server, server: self.request}
                while ready := select.select(list(other), [], [], 30)[0]:
                    if not (chunk := ready[0].recv(65536)):
                        return
                    other[ready[0]].sendall(chunk)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        use(**{"proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}"})
        assert confold.load(URL)["a"] == "1"
    assert asked == [[b"CONNECT", f"127.0.0.1:{space.server.port}".encode()]]


@pytest.fixture
def pod(space, write, setenv, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.setattr(confold_k8s.kubeconfig, "SERVICE_ACCOUNT", Path("account").absolute())
    write("account/token", space.token("get"))
    write("account/namespace", space.name)
    shutil.copy(space.server.identity.certificate, "account/ca.crt")
    setenv(KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=str(space.server.port))


def test_a_pod_uses_its_service_account_and_rereads_the_token(space, pod, write):
    with confold.Store(URL) as store:
        assert store.config["a"] == "1"
        write("account/token", space.token())
        with pytest.raises(confold.DeniedError, match="Grant the verb `get`"):
            store.reload()


def test_a_kubeconfig_beats_the_pod_whose_namespace_it_may_borrow(space, pod, write, setenv):
    write("account/token", "wrong")
    setenv(KUBECONFIG=space.server.kubeconfig("config"))
    assert confold.load(URL)["a"] == "1"
    setenv(POD_NAMESPACE="other")
    with pytest.raises(confold.NotFoundError, match="namespace other"):
        confold.load(URL)


def test_with_no_cluster_there_are_no_credentials():
    assert isinstance(failure(), confold.NoCredentialsError)


@pytest.fixture
def plugin(write):
    """Return a function that makes an exec plugin, which prints each status in turn."""

    def plugin(*statuses, version=V1, code="", **entry):
        replies = [{"apiVersion": version, "kind": "ExecCredential", "status": s} for s in statuses]
        script = f"""#!{sys.executable}
import json, os, sys, time
with open("runs", "a") as runs:
    print(json.dumps([sys.argv[1:], dict(os.environ)]), file=runs)
print({CANARY!r}, file=sys.stderr)
{code}
replies = {replies!r}
print(json.dumps(replies[min(len(open("runs").readlines()), len(replies)) - 1]))
"""
        os.chmod(write("kube/bin/login", script), 0o700)
        usual = {"apiVersion": version, "command": "bin/login", "interactiveMode": "Never"}
        return {"exec": usual | entry}

    return plugin


def runs():
    return [json.loads(line) for line in Path("runs").read_text().splitlines()]


@pytest.mark.parametrize("version", [V1, f"{V1}beta1"])
def test_a_plugin_runs_once_for_all_sources_and_is_told_of_the_cluster(space, use, plugin, version):
    entry = {"args": ["a b"], "env": [{"name": "WHO", "value": "me"}], "provideClusterInfo": True}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    use(plugin({"token": ADMIN_TOKEN}, version=version, **entry), extensions=[extension])
    with confold.Store(URL, space.put({"b": "2"}, "configmap")) as store:
        store.reload()
        assert store.config.to_dict() == {"a": "1", "b": "2"}
    [(arguments, variables)] = runs()
    assert (arguments, variables["WHO"]) == (["a b"], "me")
    cluster = {
        "server": space.server.address,
        "certificate-authority-data": data(space.server.identity.certificate),
        "config": {"audience": "x"},
    }
    assert json.loads(variables["KUBERNETES_EXEC_INFO"]) == {
        "kind": "ExecCredential",
        "apiVersion": version,
        "spec": {"interactive": False, "cluster": cluster},
    }


@pytest.mark.parametrize(
    "first",
    [{"token": ADMIN_TOKEN, "expirationTimestamp": "2001-01-01T00:00:00Z"}, {"token": "revoked"}],
)
def test_a_plugin_runs_again_when_its_token_expires_or_is_refused(use, plugin, first):
    use(plugin(first, {"token": ADMIN_TOKEN, "expirationTimestamp": "2999-01-01T00:00:00Z"}))
    with confold.Store(URL) as store:
        store.reload()
        store.reload()
    assert len(runs()) == 2


def test_a_plugin_can_give_a_client_certificate(space, use, plugin):
    space.token("get")
    person = space.server.person
    files = {"clientCertificateData": person.certificate, "clientKeyData": person.key}
    use(plugin({name: Path(path).read_text() for name, path in files.items()}))
    assert confold.load(URL)["a"] == "1"


def test_a_token_beats_a_plugin(use, plugin):
    use(plugin(code="sys.exit(1)") | {"token": ADMIN_TOKEN})
    assert confold.load(URL)["a"] == "1"


@pytest.fixture
def stub():
    """A server with TLS that records who asks, and the entry of its cluster."""
    identity = Identity("stub")
    with Stub(lambda asked: Reply(403), identity.serving()) as stub:
        stub.cluster = {"server": stub.address, "certificate-authority": identity.certificate}
        yield stub


@pytest.mark.parametrize(
    ("status", "settings", "words"),
    [
        ({}, {"code": "sys.exit(3)"}, "exited with 3"),
        ({}, {"command": "bin/absent"}, "cannot be started"),
        ({}, {"code": f"print({CANARY!r})"}, "no credentials"),
        ({}, {}, "no credentials"),
        ({"clientKeyData": CANARY}, {}, "no credentials"),
        ({"token": CANARY, "expirationTimestamp": CANARY}, {}, "no credentials"),
        ({"token": CANARY}, {"apiVersion": f"{V1}beta1"}, "no credentials"),
    ],
)
def test_a_failing_plugin_is_an_error_and_no_request(
    use, plugin, stub, capfd, status, settings, words
):
    use(plugin(status, **settings), **stub.cluster)
    error = failure()
    assert isinstance(error, confold.NoCredentialsError)
    assert words in str(error)
    assert stub.asked == []
    assert CANARY not in capfd.readouterr().err


def test_a_plugin_that_hangs_is_unavailable(use, plugin):
    use(plugin(code="time.sleep(60)"))
    assert failure(timeout=1).reason == "unavailable"


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        (None, {"insecure-skip-tls-verify": True}, "`insecure-skip-tls-verify`, which is not supp"),
        (None, {"proxy-url": "socks5://127.0.0.1:9"}, "`proxy-url` that is not"),
        (None, {"certificate-authority-data": "YQ=="}, "sets both"),
        (None, {"certificate-authority": "absent"}, "cannot be read"),
        (None, {"server": f"https://me:{CANARY}@127.0.0.1:9"}, "is malformed"),
        ({"auth-provider": {"name": "oidc"}}, {}, "`auth-provider`, which is not supported"),
        ({"username": "me", "password": CANARY}, {}, "`username`, which is not supported"),
        ({"token": CANARY, "as": "other"}, {}, "`as`, which is not supported"),
        ({"exec": {"command": "x", "apiVersion": f"{V1}alpha1"}}, {}, "not supported"),
        ({"exec": {"command": "x", "apiVersion": V1, "interactiveMode": "Always"}}, {}, "not supp"),
        ({"exec": CANARY}, {}, "is malformed"),
        ({"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, {}, "cannot be loaded"),
        ({"tokenFile": "absent"}, {}, "token file"),
        ({}, {}, "no token, client certificate or exec plugin"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_and_no_request(use, stub, user, cluster, words):
    use(user, **stub.cluster | cluster)
    assert words in str(failure())
    assert stub.asked == []


@pytest.mark.parametrize("namespace", ["no", "2024", "007"])
def test_a_namespace_is_text_however_it_is_typed(write, setenv, namespace):
    text = f"""
current-context: mine
contexts: [{{name: mine, context: {{cluster: mine, namespace: {namespace}}}}}]
clusters: [{{name: mine, cluster: {{server: "SERVER"}}}}]
---
"""
    with Stub(lambda asked: Reply(403)) as stub:
        setenv(KUBECONFIG=write("config", text.replace("SERVER", stub.address)))
        failure()
    assert f"/namespaces/{namespace}/" in stub.asked[0].path


def test_a_file_that_does_not_parse_is_named_and_not_quoted(write, setenv):
    setenv(KUBECONFIG=write("broken", f"token: [{CANARY}"))
    assert re.search("kubeconfig .*broken: invalid YAML at line", str(failure()))


def test_the_token_goes_only_to_a_server_that_the_clusters_own_ca_vouches_for(use, stub, setenv):
    url = f"{URL}?endpoint_url={stub.address}"
    setenv(SSL_CERT_FILE=stub.cluster["certificate-authority"])
    use()
    assert isinstance(failure(url), confold.TLSError)
    use(**{"certificate-authority": None})
    assert "context of its own" in str(failure(url))
    assert stub.asked == []
    use(**{"certificate-authority": stub.cluster["certificate-authority"]})
    failure(url)
    assert [one.headers["Authorization"] for one in stub.asked] == [f"Bearer {ADMIN_TOKEN}"]


def test_the_token_goes_neither_over_http_nor_after_a_redirect(use, stub):
    with Stub(lambda asked: Reply(403)) as plain:
        use()
        failure(f"{URL}?endpoint_url={plain.address}")
        use(**stub.cluster)
        stub.respond = lambda asked: Reply(307, "", {"Location": plain.address})
        failure()
    assert [one.headers["Authorization"] for one in plain.asked] == [None]


def test_clusters_and_namespaces_differ_in_address_but_users_do_not(space, setenv):
    def address(user=None, cluster=None, namespace=None):
        setenv(KUBECONFIG=space.server.kubeconfig("config", user, cluster, namespace))
        return confold_k8s.confold_backend(confold.Source(URL)).address

    others = [
        address(cluster={"server": "https://127.0.0.1:9"}),
        address(cluster={"certificate-authority": Identity("other").certificate}),
        address(namespace="other"),
    ]
    assert address({"token": "other"}) == address() not in others
