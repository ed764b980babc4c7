"""Every bundled backend and a third party's work together."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import confold
from support.consul import Consul, install_example
from support.leaks import CANARY

SCHEMES = ["file", "http", "s3", "consul", "ssm", "secretsmanager", "vault", "dir", "env"]
MANIFEST = """
sources:
  - {name: file, url: base.json}
  - {name: http, url: "WEB/web.json"}
  - {name: s3, url: "s3://all-backends/app.json"}
  - {name: consul, url: "consul://all-backends/"}
  - {name: ssm, url: "ssm:///all-backends/"}
  - {name: secretsmanager, url: "secretsmanager://all-backends"}
  - {name: vault, url: "vault://secret/all-backends", deny: [file]}
  - {name: dir, url: "dir://secrets"}
  - {name: env, url: "env://APP_"}
"""


def held_by(scheme):
    """Return a key for this scheme and each higher one, so that each wins exactly its own."""
    return dict.fromkeys(SCHEMES[SCHEMES.index(scheme) :], f"from {scheme}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_example(tmp_path_factory.mktemp("consul"))


@pytest.fixture(autouse=True)
def _installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))


@pytest.fixture
def web(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_one_manifest_folds_them_all(serve, vault, moto, web, write, setenv, cli):
    consul, s3, ssm = serve(Consul), moto.client("s3"), moto.client("ssm")
    write("confold.yaml", MANIFEST.replace("WEB", web))
    write("base.json", json.dumps(held_by("file")))
    write("web.json", json.dumps(held_by("http")))
    s3.create_bucket(Bucket="all-backends")
    s3.put_object(Bucket="all-backends", Key="app.json", Body=json.dumps(held_by("s3")))
    for key, value in held_by("consul").items():
        consul.put(f"kv/all-backends/{key}", value)
    for key, value in held_by("ssm").items():
        ssm.put_parameter(Name=f"/all-backends/{key}", Value=value, Type="String")
    moto.client("secretsmanager").create_secret(
        Name="all-backends", SecretString=json.dumps(held_by("secretsmanager"))
    )
    vault.client().secrets.kv.v2.create_or_update_secret(
        "all-backends", {**held_by("vault"), "file": CANARY}
    )
    for key, value in held_by("dir").items():
        write(f"secrets/{key}", f"{value}\n")
    setenv(APP_ENV="from env")

    config = confold.load()
    assert config.to_dict() == {scheme: f"from {scheme}" for scheme in SCHEMES}
    assert [config.origin(scheme).source for scheme in SCHEMES] == SCHEMES
    shown = cli("show").stdout
    assert [scheme for scheme in SCHEMES if f"from {scheme}" in shown] == SCHEMES[:5]


def test_the_command_lists_them_with_their_distributions(cli):
    run = cli("plugins")
    assert run.returncode == 0
    rows = [set(line.split()) for line in run.stdout.splitlines()]
    for scheme in [*SCHEMES, "https"]:
        distribution = "confold-consul" if scheme == "consul" else "confold"
        assert any({scheme, distribution} <= row for row in rows), scheme
