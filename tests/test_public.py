"""The built-in methods and the experiments use nothing that a user cannot import."""

import ast
import importlib
from pathlib import Path

import pytest

import fairjax

ROOT = Path(fairjax.__file__).parent
PUBLIC = ("fairjax", *(f"fairjax.{name}" for name in ("erasers", "geometry", "losses", "metrics", "nn")))
# What a catalogue entry is made of, and a cheaper `jax.jit`. A user's method needs neither.
EXEMPT = {"Entry", "Cells", "Gate", "Combination", "brief_jit", "setup_jit"}
# These only choose whether NumPy or JAX computes a formula.
EXEMPT |= {"is_compiled", "power_of_two", "in_float64", "near", "sums_by"}
# A user's step has `apply` in place of a transform that can be exported, and its errors need no culprit.
EXEMPT |= {"Transform", "Prediction", "Context", "blaming"}
FOLDERS = {
    "fairjax.methods": ROOT / "methods",
    "fairjax.posthoc": ROOT / "posthoc",
    "experiments": ROOT.parent / "experiments",
}


@pytest.mark.parametrize("package", FOLDERS)
def test_only_public_names_are_used(package):
    nodes = [
        node
        for path in FOLDERS[package].rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
    ]
    imports = [
        (node.module, name.name) for node in nodes if isinstance(node, ast.ImportFrom) for name in node.names
    ]
    ours = [
        (module, name)
        for module, name in imports
        if module.startswith("fairjax") and not module.startswith(package) and name not in EXEMPT
    ]
    assert ours or package == "experiments"
    assert [
        pair
        for pair in ours
        if pair[0] not in PUBLIC or pair[1] not in importlib.import_module(pair[0]).__all__
    ] == []
    assert {
        name.name
        for node in nodes
        if isinstance(node, ast.Import)
        for name in node.names
        if "fairjax." in name.name
    } == set()
    reached = [
        node for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    ]
    assert [
        ast.unparse(node) for node in reached if node.attr.startswith("_") and not node.attr.endswith("__")
    ] == []
