"""Find the cluster and the user as kubectl does: in the kubeconfig files, or else in the pod."""

import base64
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import confold
from confold_http.transport import Trust, server_url
from confold_k8s.credentials import ExecPlugin, User

Entry = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_EXEC_GROUP = "client.authentication.k8s.io"
_UNSUPPORTED = {
    "insecure-skip-tls-verify": "Give `certificate-authority`, and `tls-server-name` if need be",
    "auth-provider": "Use the provider's exec plugin",
    **dict.fromkeys(["username", "password"], "Use a token or a client certificate"),
    **dict.fromkeys(["as", "as-uid", "as-groups", "as-user-extra"], "Use that user's own login"),
}


@dataclass(frozen=True, repr=False)
class Cluster:
    server: str
    fingerprint: str
    """Tells clusters apart that have one address, as most do from inside a pod."""
    namespace: str
    trust: Trust
    proxy: str | None
    user: User


def find_cluster(file: Path | None, context: str | None, endpoint_url: str | None) -> Cluster:
    try:
        return _cluster(*_chosen(file, context), endpoint_url)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise confold.InvalidSourceError(
            "the context, its cluster or its user is malformed. Try `kubectl config view --minify`."
        ) from None


def _chosen(file: Path | None, name: str | None) -> tuple[Entry, Entry, str]:
    """Return the entries of the context's cluster and user, and its namespace."""
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    paths = [file] if file else [Path(one) for one in listed.split(os.pathsep) if one]
    configs = [(path, _parsed(path)) for path in paths if file or os.path.exists(path)]

    def entry(kind: str, name: str) -> Entry:
        # The first file that has a name gives all of its entry.
        for path, config in configs:
            for item in config.get(f"{kind}s") or ():
                if item["name"] == name:
                    return _anchored(item.get(kind) or {}, path.absolute().parent)
        raise confold.InvalidSourceError(
            f"the kubeconfig has no {kind} {name!r}. See `kubectl config get-contexts`."
        )

    name = name or next(filter(None, (one.get("current-context") for _, one in configs)), None)
    if not name:
        return *_pod(), _pod_namespace()
    context = entry("context", name)
    user = entry("user", context["user"]) if context.get("user") else {}
    namespace = context.get("namespace")
    namespace = _pod_namespace() if namespace in (None, "") else str(namespace)
    return entry("cluster", context["cluster"]), user, namespace


def _parsed(path: Path) -> Entry:
    try:
        return confold.load(confold.Source(path.absolute(), format="yaml"), case="exact").to_dict()
    except confold.ConfigError as error:  # Whatever it is, it is not the cluster's answer.
        raise confold.InvalidSourceError(f"the kubeconfig cannot be used: {error}") from None


def _anchored(entry: Entry, folder: Path) -> Entry:
    """Return an entry whose relative paths start at the folder of its file."""
    entry = entry | {name: str(folder / entry[name]) for name in _FILES if entry.get(name)}
    if (plugin := entry.get("exec")) and os.sep in plugin["command"]:
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry


def _pod() -> tuple[Entry, Entry]:
    """Return this pod's cluster and user as entries, which are empty outside a pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and os.path.exists(SERVICE_ACCOUNT / "token")):
        return {}, {}
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")}


def _pod_namespace() -> str:
    with suppress(OSError):
        if any(_pod()):
            given = os.environ.get("POD_NAMESPACE")
            return given or (SERVICE_ACCOUNT / "namespace").read_text().strip() or "default"
    return "default"


def _cluster(cluster: Entry, user: Entry, namespace: str, endpoint_url: str | None) -> Cluster:
    for name, advice in _UNSUPPORTED.items():
        if cluster.get(name) or user.get(name):
            raise _unsupported(f"`{name}`", advice)
    proxy = cluster.get("proxy-url") or None
    if proxy and not proxy.startswith(("http://", "https://")):
        raise _unsupported("a `proxy-url` that is not http:// or https://", "Use an HTTP proxy")
    if not (cluster or endpoint_url):
        raise _no_credentials("there is no current context, and no pod's service account")
    trust = Trust(
        ca_bundle=cluster.get("certificate-authority"),
        ca_text=_data(cluster, "certificate-authority"),
        server_name=cluster.get("tls-server-name") or None,
        system_roots=True,
        certificate=user.get("client-certificate"),
        certificate_text=_data(user, "client-certificate"),
        key=user.get("client-key"),
        key_text=_data(user, "client-key"),
    )
    ca = _ca(trust)
    server = _server(endpoint_url or cluster["server"])
    fingerprint = hashlib.sha256(repr((ca, trust.server_name, proxy)).encode()).hexdigest()
    if server.startswith("http://"):  # Such as `kubectl proxy`. kubectl sends it no credentials.
        return Cluster(server, fingerprint, namespace, Trust(), proxy, User())
    login = User(user.get("token") or "", user.get("tokenFile") or "")
    if login == User() and not (trust.certificate or trust.certificate_text):
        if not user.get("exec"):
            raise _no_credentials("there is no token, client certificate or exec plugin")
        login = User(plugin=_plugin(user["exec"], cluster | {"server": server}, ca))
    # Another host can prove that it is this cluster only through the cluster's own CA.
    if not ca and urlsplit(server).netloc != urlsplit(_server(cluster["server"])).netloc:
        raise confold.InvalidSourceError(
            "`endpoint_url` is not the context's server, and the cluster has no "
            "`certificate-authority` to check it by. Give that server a context of its own."
        )
    return Cluster(server, fingerprint, namespace, trust, proxy, login)


def _server(url: str) -> str:
    if server := server_url(url):
        return server
    raise confold.InvalidSourceError(
        "the cluster's `server`, or `endpoint_url`, is malformed. Write https://HOST:PORT."
    )


def _data(entry: Entry, name: str) -> str | None:
    data = entry.get(f"{name}-data")
    if data and entry.get(name):
        raise confold.InvalidSourceError(
            f"the kubeconfig sets both `{name}` and `{name}-data`. Remove one."
        )
    return base64.b64decode(data).decode("latin-1") if data else None


def _ca(trust: Trust) -> bytes:
    try:
        if trust.ca_bundle:
            return Path(trust.ca_bundle).read_bytes()
    except OSError:
        raise confold.InvalidSourceError(
            f"the cluster's CA, {trust.ca_bundle}, cannot be read. Check it."
        ) from None
    return (trust.ca_text or "").encode("latin-1")


def _plugin(entry: Entry, cluster: Entry, ca: bytes) -> ExecPlugin:
    version = entry.get("apiVersion", "")
    if version not in (f"{_EXEC_GROUP}/v1", f"{_EXEC_GROUP}/v1beta1"):
        raise _unsupported("an exec plugin of that `apiVersion`", f"Use {_EXEC_GROUP}/v1")
    if entry.get("interactiveMode") == "Always":
        raise _unsupported("`interactiveMode: Always`", "Log in first, and set it to IfAvailable")
    spec: Entry = {"interactive": False}
    if entry.get("provideClusterInfo"):
        extensions = {one["name"]: one["extension"] for one in cluster.get("extensions") or ()}
        told = ("server", "tls-server-name", "proxy-url", "disable-compression")
        spec["cluster"] = {name: cluster[name] for name in told if cluster.get(name)}
        spec["cluster"]["config"] = extensions.get(f"{_EXEC_GROUP}/exec")
        if ca:
            spec["cluster"]["certificate-authority-data"] = base64.b64encode(ca).decode()
    info = json.dumps({"kind": "ExecCredential", "apiVersion": version, "spec": spec}, default=str)
    variables = [(one["name"], one.get("value") or "") for one in entry.get("env") or ()]
    command = (entry["command"], *(entry.get("args") or ()))
    if not all(isinstance(word, str) for word in (*command, *dict(variables).values())):
        raise TypeError  # kubectl too refuses a number that is not in quotes.
    return ExecPlugin(command, (*variables, ("KUBERNETES_EXEC_INFO", info)), version)


def _unsupported(what: str, advice: str) -> confold.InvalidSourceError:
    return confold.InvalidSourceError(
        f"the kubeconfig has {what}, which is not supported. {advice}."
    )


def _no_credentials(problem: str) -> confold.NoCredentialsError:
    return confold.NoCredentialsError(
        f"{problem}. Set KUBECONFIG or the option `context`, or mount the pod's token."
    )
