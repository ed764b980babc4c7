"""Start a real Consul on loopback, and install the example backend for it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import requests

from support.servers import ROOT_TOKEN, Server, free_port, program

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "confold-consul"


class Consul(Server):
    """A dev agent whose ACLs deny by default."""

    health = "/v1/acl/token/self"

    def command(self):
        ports = {"http": self.port, "server": free_port(), "serf_lan": free_port()}
        settings = {
            "ports": ports | dict.fromkeys(["dns", "grpc", "serf_wan"], -1),
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "disable_update_check": True,
            "acl": {"enabled": True, "default_policy": "deny", "tokens": {"master": ROOT_TOKEN}},
        }
        (self.folder / "agent.json").write_text(json.dumps(settings))
        return [program("consul"), "agent", "-dev", "-config-file=agent.json"]

    def variables(self):
        return {"CONSUL_HTTP_ADDR": self.address, "CONSUL_HTTP_TOKEN": ROOT_TOKEN}

    def put(self, path, body):
        url = f"{self.address}/v1/{path}"
        reply = requests.put(url, body, headers={"X-Consul-Token": ROOT_TOKEN})
        reply.raise_for_status()
        return reply.json()

    def token(self, name, rules):
        """Return a new token that has only these rules."""
        self.put("acl/policy", json.dumps({"Name": name, "Rules": rules}))
        return self.put("acl/token", json.dumps({"Policies": [{"Name": name}]}))["SecretID"]


def install_example(folder):
    """Install the example with pip into a new folder beneath `folder`, and return that."""
    project, target = shutil.copytree(EXAMPLE, folder / "project"), folder / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir"]
    subprocess.run([*pip, *offline, "--target", target, project], check=True)
    return target
