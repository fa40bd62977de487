"""The shape of the library: imports point one way, and every dependency is used."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import ctensemble
from factories import ROOT

PACKAGE = ROOT / "lib" / "ctensemble"
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
LOADED_BY_OTHERS = {"ipykernel", "jupyterlab", "pyjpegls", "pylibjpeg", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg"}


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def test_no_import_circle_joins_modules_or_packages():
    own = {name.removesuffix(".__init__"): set(imports(path)) for name, path in MODULES.items()}
    own = {name: {one for one in needed if one.startswith("ctensemble.")} for name, needed in own.items()}
    packages = {}
    for name, needed in own.items():
        package = ".".join(name.split(".")[:2])
        packages.setdefault(package, set()).update({".".join(one.split(".")[:2]) for one in needed} - {package})
    assert len(list(TopologicalSorter(own).static_order())) == len(own)
    assert len(list(TopologicalSorter(packages).static_order())) == len(packages)


def test_only_models_and_training_use_keras():
    trees = {name: ast.walk(ast.parse(path.read_text(encoding="utf-8"))) for name, path in MODULES.items()}
    users = {name for name, nodes in trees.items() if any(getattr(node, "id", "") == "keras" for node in nodes)}
    assert {name.split(".")[1] for name in users} == {"models", "training"}


def test_every_dependency_is_imported():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    providers = packages_distributions()
    used = {one for path in MODULES.values() for name in imports(path) for one in providers.get(name.split(".")[0], ())}
    names = [
        {name.lower().replace("_", "-") for name in group}
        for group in (used, [re.split("[<>=]", one)[0] for one in listed])
    ]
    assert names[1] - names[0] == LOADED_BY_OTHERS


def test_every_public_name_is_there():
    assert all(callable(getattr(ctensemble, name)) for name in ctensemble.__all__)
