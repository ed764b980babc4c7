"""The env backend keeps the contract."""

import pytest

from confold.testing import BackendContract


class TestEnv(BackendContract):
    @pytest.fixture(autouse=True)
    def _environment(self, monkeypatch):
        self.setenv = monkeypatch.setenv

    def put(self, data):
        for name, fields in data.items():
            for field, value in fields.items():
                self.setenv(f"APP_{name}__{field}".upper(), value)
        return "env://APP_"

    def absent(self):
        return None

    def denied(self, data):
        return None

    def served_by(self, address):
        return None
