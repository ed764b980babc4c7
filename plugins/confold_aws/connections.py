"""Adjust a client's connection pools. Botocore has no public way to, so only cost depends on it."""

import os
import threading
from contextlib import suppress
from typing import Any


def load_certificates_once(client: Any) -> None:
    """Stop each new connection from parsing the CA bundle again, which takes 40 ms of CPU."""
    with suppress(AttributeError, KeyError):
        context = _manager(client).connection_pool_kw["ssl_context"]
        load, lock, loaded = context.load_verify_locations, threading.Lock(), set()

        def load_if_new(cafile: str | None = None, *others: Any, **named: Any) -> None:
            edition = cafile, cafile and os.stat(cafile).st_mtime_ns, others, *named.items()
            with lock:
                if edition not in loaded:
                    load(cafile, *others, **named)
                    loaded.add(edition)

        context.load_verify_locations = load_if_new


def disconnect(client: Any) -> None:
    """Close a client's connections now. Its own `close` leaves them to the garbage collector."""
    with suppress(AttributeError, KeyError):
        pools = _manager(client).pools
        for key in pools.keys():  # noqa: SIM118  # it refuses to be iterated
            pools[key].close()
    client.close()


def _manager(client: Any) -> Any:
    return client._endpoint.http_session._manager
