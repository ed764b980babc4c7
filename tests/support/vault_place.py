"""Give each Vault test a place of its own on the shared dev server."""

import time
import uuid

import hvac


class Place:
    """A folder in a KV mount."""

    def __init__(self, server, mount="secret", kv_version=2):
        self.server = server
        self.root = server.client()
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.mount, self.kv_version = mount, kv_version
        self.url = f"vault://{mount}/{self.name}/"

    def mounted(self, kv_version, suffix=""):
        """Return a place in a new mount."""
        place = Place(self.server, f"m{uuid.uuid4().hex[:10]}{suffix}", kv_version)
        options = {"version": str(kv_version)}
        self.root.sys.enable_secrets_engine("kv", place.mount, options=options)
        place.settle()
        return place

    def settle(self):
        """Wait for the upgrade that a new version 2 mount starts with."""
        for _ in range(200):
            try:
                return self.root.read(f"{self.mount}/config")
            except hvac.exceptions.InvalidRequest:
                time.sleep(0.02)
        raise TimeoutError

    def at(self, path):
        """Return the arguments that name a secret to hvac."""
        return {"path": f"{self.name}/{path}", "mount_point": self.mount}

    @property
    def kv(self):
        return self.root.secrets.kv.v2 if self.kv_version == 2 else self.root.secrets.kv.v1

    def put(self, secrets):
        method = {} if self.kv_version == 2 else {"method": "POST"}
        for path, fields in secrets.items():
            self.kv.create_or_update_secret(**self.at(path), secret=fields, **method)
        return self.url

    def get(self, path):
        reply = self.kv.read_secret_version(**self.at(path), raise_on_deleted_version=True)
        return reply["data"]["data"]

    def delete(self, path):
        self.kv.delete_latest_version_of_secret(**self.at(path))

    def policy(self, read=("*",), listed=("*",)):
        """Return the name of a new policy for these paths of the place."""
        rules = {
            f"{self.mount}/{route}/{self.name}/{path}": {"capabilities": [capability]}
            for route, capability, paths in (("data", "read", read), ("metadata", "list", listed))
            for path in paths
        }
        name = uuid.uuid4().hex
        self.root.sys.create_or_update_policy(name, {"path": rules} if rules else "# nothing")
        return name

    def token(self, **rights):
        reply = self.root.auth.token.create(
            policies=[self.policy(**rights)], no_default_policy=True
        )
        return reply["auth"]["client_token"]
