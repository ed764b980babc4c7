"""Start a new process that runs `env` with named secrets from a real Vault, 20 ms away."""

import json
import os
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.proxy import delayed
from benchmarks.timing import race, report, require
from support.servers import OFFLINE, ROOT_TOKEN, Vault, program

# Its package has no command, so this does what `secretspec run` would.
SECRETSPEC = """
import os, sys, secretspec
secretspec.resolve(path="secretspec.toml", provider=sys.argv[1], reason="benchmark").set_as_env()
os.execvp("env", ["env"])
"""
FLOOR = """
import os, pluggy, yaml, click, hvac
client = hvac.Client()
client.read("sys/internal/ui/mounts/secret/KEY_0")
os.environ["KEY_0"] = client.read("secret/data/KEY_0")["data"]["data"]["value"]
os.execvp("env", ["env"])
"""


def with_confold(names):
    lines = (f"{name}: ${{secret:vault:secret/{name}#value}}\n" for name in names)
    Path("secrets.yaml").write_text("".join(lines))
    Path("confold.yaml").write_text("sources:\n  - {url: secrets.yaml, expand: true}\n")
    return [str(Path(sys.executable).with_name("confold")), "exec", "--", "env"]


def with_secretspec(names, address):
    lines = [
        '[project]\nname = "bench"\nrevision = "1.0"\n[profiles.default]',
        *(
            f'{n} = {{ description = "-", ref = {{ item = "{n}", field = "value" }} }}'
            for n in names
        ),
    ]
    Path("secretspec.toml").write_text("\n".join(lines))
    provider = f"vault://{address.removeprefix('http://')}/secret?tls=false"
    return [sys.executable, "-c", SECRETSPEC, provider]


def with_agent(names):
    Path("token").write_text(ROOT_TOKEN)
    template = '{{ with secret "secret/data/%s" }}{{ .Data.data.value }}{{ end }}'
    blocks = [
        'auto_auth { method "token_file" { config = { token_file_path = "token" } } }',
        'exec { command = ["env"] }',
        *(
            f'env_template "{name}" {{ contents = {json.dumps(template % name)} }}'
            for name in names
        ),
    ]
    Path("agent.hcl").write_text("\n".join(blocks))
    return [program("vault"), "agent", "-config=agent.hcl", "-log-level=error"]


def run(command, **variables):
    """Return the lines that a command prints."""
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    require(done.returncode == 0, done.stderr)
    return set(done.stdout.splitlines())


def compare(secrets, address, rounds):
    secretspec = partial(run, with_secretspec(secrets, address))
    calls = {
        "confold": partial(run, with_confold(secrets)),
        f"secretspec {version('secretspec')}": secretspec,
        "secretspec, 32 connections": partial(secretspec, SECRETSPEC_PROVIDER_CONCURRENCY="32"),
        "Vault Agent": partial(run, with_agent(secrets)),
    }
    if len(secrets) == 1:
        calls["imports and two round trips"] = partial(run, [sys.executable, "-c", FLOOR])
    for name, call in calls.items():
        require(call() >= {f"{key}={value}" for key, value in secrets.items()}, name)
    report(f"New process to a command's end, Vault secrets: {len(secrets)}", race(calls, rounds))


def main():
    secrets = {f"KEY_{n}": f"value-{n}" for n in range(200)}
    with Vault() as vault, delayed(vault) as address:
        # secretspec keeps an audit log in the home folder.
        os.environ.update(OFFLINE | vault.variables(), VAULT_ADDR=address, HOME=os.getcwd())
        kv = vault.client().secrets.kv.v2
        for name, value in secrets.items():
            kv.create_or_update_secret(name, {"value": value})
        compare({"KEY_0": secrets["KEY_0"]}, address, 11)
        compare(secrets, address, 5)
