"""Each sub-package uses only those that its docstring names, and nothing takes part in a cycle."""

import ast
import graphlib
import importlib.util
import re
from pathlib import Path

import tensorferry

ROOT = Path(tensorferry.__file__).parent
FILES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
ABOVE_ALL = {"tensorferry.__init__", "tensorferry._worker"}


def package_of(module: str) -> str:
    return module.rpartition(".")[0]


def imports(module: str) -> set[str]:
    """The modules that it names anywhere, with a package as its `__init__` if it is one of ours."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package_of(module))
            names |= {f"{base}.{each.name}" if f"{base}.{each.name}" in FILES else base for each in node.names}
    return {f"{name}.__init__" if f"{name}.__init__" in FILES else name for name in names}


def allowed(package: str) -> set[str]:
    match = re.search(r"\. May use: (.+)\.$", str(importlib.import_module(package).__doc__).strip())
    assert match, f"the docstring of {package} must say its job, and end with what it may use"
    names = re.findall(r"\b(?:_\w+|tensorferry)", match[1])
    return {f"tensorferry.{name}" if name[0] == "_" else name for name in names}


def test_the_arrows_are_those_that_each_package_states() -> None:
    used: dict[str, set[str]] = {package_of(module): set() for module in FILES}
    for module in FILES.keys() - ABOVE_ALL:
        used[package_of(module)] |= {package_of(each) for each in imports(module) & FILES.keys()} - {package_of(module)}

    assert used == {package: allowed(package) for package in used}
    graphlib.TopologicalSorter(used).prepare()


def test_no_module_takes_part_in_a_cycle() -> None:
    graphlib.TopologicalSorter({module: imports(module) for module in FILES}).prepare()


def test_the_wire_needs_neither_sockets_nor_numpy() -> None:
    used = {each.split(".")[0] for module in FILES if "._wire." in module for each in imports(module)}

    assert "struct" in used and not used & {"numpy", "socket", "ssl", "selectors", "threading"}


def test_no_package_has_over_40_files() -> None:
    for folder in {path.parent for path in FILES.values()}:
        assert len(list(folder.glob("*.py"))) <= 40
