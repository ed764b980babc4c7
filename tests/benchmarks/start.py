"""Start a new process, load YAML and print a value."""

import subprocess
import sys
from functools import partial

from benchmarks import inputs, peers
from benchmarks.timing import race, report, require

FLOOR = """
import pluggy, yaml, importlib.metadata
importlib.metadata.entry_points(group="confold.backends")
"""
PROGRAM = """
from {module} import load, as_dict, reader
config = load({files!r}, {keys!r})
print(reader(config)({path!r}) if reader else as_dict(config){subscripts})
"""


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True).strip()


def main():
    files, result = inputs.layered(100)
    path, value = next((path, value) for path, value in result.items() if isinstance(value, str))
    calls = {}
    for name, peer in peers.installed().items():
        program = PROGRAM.format(
            module=peer.__name__,
            files=files,
            keys=tuple(inputs.nested(result)),
            path=".".join(path),
            subscripts="".join(f"[{key!r}]" for key in path),
        )
        calls[name] = partial(python, "-c", program)
    sources = [f"--source={name}" for name in files]
    calls["the confold command"] = partial(python, "-m", "confold", "get", ".".join(path), *sources)
    for name, call in calls.items():
        require(call() == value, name)
    calls["pluggy, PyYAML, entry points"] = partial(python, "-c", FLOOR)
    report("New process to first value, YAML only", race(calls, 31))
