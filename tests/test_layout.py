"""Imports run one way, as the map of the code says."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_package_imports_only_those_above_it_in_the_map():
    order = re.findall(r"^\| `(_\w+)`", (ROOT / "docs/contributing.md").read_text(), re.MULTILINE)
    assert sorted(order) == sorted(p.parent.name for p in ROOT.glob("core/confold/_*/__init__.py"))
    for position, package in enumerate(order):
        used = {
            name.split(".")[1]
            for name in imports(ROOT / "core/confold" / package)
            if name.startswith("confold.")
        }
        assert used & set(order[position + 1 :]) == set(), package


def test_the_core_imports_no_plugin_and_no_cloud_library():
    foreign = ("confold_", "boto", "hvac", "requests")
    assert [name for name in imports(ROOT / "core") if name.startswith(foreign)] == []


def test_plugins_use_only_public_names():
    used = [*imports(ROOT / "plugins"), *imports(ROOT / "docs/examples")]
    assert [name for name in used if name.startswith("confold._")] == []
