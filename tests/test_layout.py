"""Imports run one way, as the map of the code says."""

import ast
import graphlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def imports(place):
    for path in place.rglob("*.py") if place.is_dir() else [place]:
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


def test_no_modules_import_one_another_even_lazily_or_for_types():
    def name_of(path):
        return ".".join(path.relative_to(ROOT / "core").with_suffix("").parts).removesuffix(
            ".__init__"
        )

    modules = {name_of(path): path for path in ROOT.glob("core/**/*.py")}
    graph = {
        name: {one if one in modules else one.rpartition(".")[0] for one in imports(path)}
        for name, path in modules.items()
    }
    assert "confold._pipeline.fetch" in graph["confold._pipeline.load"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError.


def test_the_map_names_only_modules_that_exist():
    rows = re.findall(
        r"^\| `(_\w+)`(.*)", (ROOT / "docs/contributing.md").read_text(), re.MULTILINE
    )
    named = [f"{package}/{name}" for package, row in rows for name in re.findall(r"\w+\.py", row)]
    assert named
    assert [name for name in named if not (ROOT / "core/confold" / name).exists()] == []


def test_the_core_imports_no_plugin_and_no_cloud_library():
    foreign = ("confold_", "boto", "hvac", "requests")
    assert [name for name in imports(ROOT / "core") if name.startswith(foreign)] == []


def test_plugins_use_only_public_names():
    files = [*ROOT.glob("plugins/**/*.py"), *ROOT.glob("docs/examples/**/*.py")]
    assert files
    assert [file.name for file in files if "confold._" in file.read_text()] == []


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [one for extra in project["optional-dependencies"].values() for one in extra]
    declared = {
        canonicalize_name(Requirement(one).name) for one in project["dependencies"] + extras
    }
    used = {
        name.partition(".")[0] for place in ("core", "plugins") for name in imports(ROOT / place)
    }
    owners = packages_distributions()
    for name in used - sys.stdlib_module_names - {"typing_extensions"}:  # That is for mypy alone.
        if not name.startswith(("confold", "_confold")):
            assert declared & set(map(canonicalize_name, owners[name])), name
