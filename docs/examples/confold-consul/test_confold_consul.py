"""Run confold's contract against a throwaway Consul that denies by default."""

import os
import uuid

import pytest
import requests

import confold
from confold.testing import BackendContract

# Not CONSUL_HTTP_ADDR: these tests write, and that one may be a real server.
ADDRESS = os.environ.get("TEST_CONSUL_ADDR")
ROOT_TOKEN = "root"


@pytest.mark.skipif(not ADDRESS, reason="TEST_CONSUL_ADDR does not name a test server")
class TestConsul(BackendContract):
    @pytest.fixture(autouse=True)
    def _own_folder(self, monkeypatch):
        self.folder = uuid.uuid4().hex
        self.setenv = monkeypatch.setenv
        self.setenv("CONSUL_HTTP_ADDR", ADDRESS)
        self.setenv("CONSUL_HTTP_TOKEN", ROOT_TOKEN)

    def put(self, data):
        for name, fields in data.items():
            for field, value in fields.items():
                url = f"{ADDRESS}/v1/kv/{self.folder}/{name}/{field}"
                reply = requests.put(url, value.encode(), headers={"X-Consul-Token": ROOT_TOKEN})
                reply.raise_for_status()
        return f"consul://{self.folder}/"

    def absent(self):
        return f"consul://{self.folder}/absent/"

    def denied(self, data):
        self.setenv("CONSUL_HTTP_TOKEN", "")
        return self.put(data)

    def served_by(self, address):
        return confold.Source("consul://shop/", options={"address": address})
