import pytest

from support.http_stub import Stub, relay
from support.vault_place import Place


@pytest.fixture
def place(vault):
    return Place(vault)


@pytest.fixture
def wire(vault, monkeypatch):
    """Put a recording relay between confold and Vault."""
    with Stub(lambda asked: relay(vault.port, asked)) as stub:
        monkeypatch.setenv("VAULT_ADDR", stub.address)
        yield stub
