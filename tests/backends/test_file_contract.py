"""The file backend keeps the contract."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from confold.testing import BackendContract
from support.permissions import forbidden


class TestOneFile(BackendContract):
    writes = True

    @pytest.fixture(autouse=True)
    def _cleanup(self):
        with ExitStack() as self.stack:
            yield

    def put(self, data):
        Path("db.json").write_text(json.dumps(data, indent=2))
        return "db.json"

    def absent(self):
        return "absent.json"

    def denied(self, data):
        source = self.put(data)
        self.stack.enter_context(forbidden("db.json"))
        return source

    def served_by(self, address):
        return None


class TestGlob(TestOneFile):
    def put(self, data):
        for name, fields in data.items():
            Path(f"{name}.json").write_text(json.dumps({name: fields}, indent=2))
        return "*.json"

    def absent(self):
        return "*.yaml"
