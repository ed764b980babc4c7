"""Load layered YAML, and read values by path."""

import random
from functools import partial
from timeit import Timer

from benchmarks import inputs, peers
from benchmarks.timing import race, report, require


def main():
    libraries = peers.installed()
    for count, rounds in ((100, 101), (10_000, 3)):
        files, result = inputs.layered(count)
        expected = inputs.nested(result)
        loads = {
            name: partial(peer.load, files, tuple(expected)) for name, peer in libraries.items()
        }
        for name, peer in libraries.items():
            require(peer.as_dict(loads[name]()) == expected, name)
        report(f"Load a YAML base and 4 overlays, {count:,} leaves", race(loads, rounds))
        if count == 100:
            runs = race(
                {
                    name: partial(Timer(load, "gc.enable()").timeit, 20)
                    for name, load in loads.items()
                },
                11,
            )
            report("The same, 20 times in a row", {name: time / 20 for name, time in runs.items()})

    sample = random.Random(0).sample(list(result), 200)
    paths, values = [".".join(path) for path in sample], [result[path] for path in sample]
    readers = {name: peer.reader for name, peer in libraries.items() if peer.reader}
    first, again = {}, {}
    for name, reader in readers.items():
        read = reader(loads[name]())
        first |= race({name: partial(read_all, read, paths)}, 1)
        require([read(path) for path in paths] == values, name)
        again[name] = partial(read_all, read, paths * 20)
    report("Read one value by path", {k: v / 4000 for k, v in race(again, 9).items()})
    report("The same, the first time", {k: v / 200 for k, v in first.items()})


def read_all(read, paths):
    for path in paths:
        read(path)
