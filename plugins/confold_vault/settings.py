"""Turn a source's URL, its options and the environment into settings."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

import confold
from confold_http.transport import Trust

Path = tuple[str, ...]

STORE_OPTIONS = ("address", "auth", "auth_mount", "jwt_file", "namespace", "role")
TARGET_OPTIONS = ("kv_version", "mount", "version")

_LOGIN_OPTIONS = {
    "token": (),
    "approle": ("auth_mount",),
    "kubernetes": ("auth_mount", "role", "jwt_file"),
    "jwt": ("auth_mount", "role", "jwt_file"),
}
_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount/token"
_ADDRESS = re.compile(r"https?://[^/?#@\s]+(/[^?#\s]*)?", re.IGNORECASE)


class Target(NamedTuple):
    """What a source reads."""

    path: Path
    """With the mount."""
    tree: bool
    version: int | None
    mount: Path | None
    kv_version: int | None


class Auth(NamedTuple):
    """How to come by a token. It holds no credential."""

    method: str
    mount: str
    role: str | None
    jwt_file: str


class Server(NamedTuple):
    """How to reach a Vault."""

    address: str
    namespace: str | None
    trust: Trust


def target_of(source: confold.Source) -> Target:
    path = _path(source.path.removesuffix("/"), "its path")
    tree = source.path.endswith("/")
    version = _option(source, "version")
    if version and (tree or not re.fullmatch(r"[1-9][0-9]{0,17}", version)):
        raise confold.InvalidSourceError(
            "the option `version` must be a number from 1, and pins one secret, not a tree."
        )
    stated = _option(source, "mount")
    mount = _path(stated.strip("/"), "the option `mount`") if stated else None
    if mount and path[: len(mount)] != mount:
        raise confold.InvalidSourceError("its path must start with the option `mount`.")
    kv_version = _choice(source, "kv_version", ("1", "2"))
    return Target(
        path, tree, int(version) if version else None, mount, int(kv_version or 0) or None
    )


def auth_of(source: confold.Source) -> Auth:
    method = _choice(source, "auth", _LOGIN_OPTIONS) or "token"
    for name in _LOGIN_OPTIONS["jwt"]:
        # Ignoring it would quietly read with other rights than the ones that were asked for.
        if _option(source, name) and name not in _LOGIN_OPTIONS[method]:
            raise confold.InvalidSourceError(
                f"the option `{name}` does not go with `auth: {method}`. Set `auth`, or remove it."
            )
    needed = {"kubernetes": "role", "jwt": "jwt_file"}.get(method)
    if needed and not _option(source, needed):
        raise confold.InvalidSourceError(f"`auth: {method}` needs the option `{needed}`. Set it.")
    mount = _path((_option(source, "auth_mount") or method).strip("/"), "the option `auth_mount`")
    jwt_file = os.path.expanduser(_option(source, "jwt_file") or _SERVICE_ACCOUNT)
    return Auth(
        method,
        "/".join(mount),
        _option(source, "role"),
        os.path.abspath(os.path.join(source.base, jwt_file)),
    )


def server_of(source: confold.Source) -> Server:
    """Return the server that the environment names now. hvac reads it only once, on import."""
    address = _option(source, "address") or variable("VAULT_ADDR")
    if not address or not _ADDRESS.fullmatch(address):
        raise confold.InvalidSourceError(
            f"Vault's address is {'malformed' if address else 'not set'}. Set VAULT_ADDR or the "
            "option `address` to one such as https://vault.example.com:8200."
        )
    namespace = _option(source, "namespace") or variable("VAULT_NAMESPACE")
    if namespace and not (namespace.isascii() and namespace.isprintable()):
        raise confold.InvalidSourceError("the namespace must be plain ASCII. Check it.")
    trust = Trust(
        variable("VAULT_CACERT") or variable("VAULT_CAPATH"),
        variable("VAULT_CLIENT_CERT"),
        variable("VAULT_CLIENT_KEY"),
    )
    return Server(address.rstrip("/"), namespace, trust)


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def is_name(segment: str) -> bool:
    """Tell whether a path can hold `segment`. Clients and Vault resolve dots to another path."""
    return segment not in ("", ".", "..") and "/" not in segment


def location(path: Path) -> str:
    return f"vault://{'/'.join(path)}"


def _path(text: str, what: str) -> Path:
    path = tuple(text.split("/"))
    if not all(map(is_name, path)):
        raise confold.InvalidSourceError(
            f"{what} has a segment that is empty, . or .. . Spell it out, as in secret/app/db."
        )
    return path


def _option(source: confold.Source, name: str) -> str | None:
    value = source.options.get(name)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        raise confold.InvalidSourceError(f"the option `{name}` must be text or a whole number.")
    return str(value)


def _choice(source: confold.Source, name: str, choices: Collection[str]) -> str | None:
    value = _option(source, name)
    if value and value not in choices:
        raise confold.InvalidSourceError(
            f"the option `{name}` must be one of: {', '.join(choices)}."
        )
    return value
