"""Set one value in a large YAML file."""

import itertools
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

import confold
from benchmarks import inputs
from benchmarks.timing import race, report, require

PATH = "service100.part2.port_1"


def main():
    name = inputs.save("large.yaml", inputs.leaves("nested", 10_000))
    numbers = itertools.count()

    def with_python():
        with confold.Store(name) as store:
            store.apply(store.plan({PATH: next(numbers)}))

    def with_command():
        arguments = ["set", "-s", name, "--json", PATH, str(next(numbers))]
        subprocess.check_output([sys.executable, "-m", "confold", *arguments])

    def with_ruamel():
        yaml = YAML()
        data = yaml.load(Path(name))
        data["service100"]["part2"]["port_1"] = next(numbers)
        yaml.dump(data, Path(name))

    calls = {
        "confold": with_python,
        "the confold command": with_command,
        "ruamel.yaml's round trip": with_ruamel,
    }
    for label, call in calls.items():
        call()
        require(confold.load(name)[PATH] == next(numbers) - 1, label)
    report("Set one value in a YAML file of 10,000 leaves", race(calls, 5))
