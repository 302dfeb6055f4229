"""Layers are import-linter's to check. Circles among files, at any depth, are checked here."""

import ast
from pathlib import Path

import grimp
import networkx as nx
import pytest

FILES = (Path(__file__).parents[1] / "benchmarks").glob("[a-z]*.py")
BENCHMARKS = sorted(path for path in FILES if path.stem != "memo_table")  # That needs Python 3.12.


def test_no_files_import_each_other_in_a_circle():
    # Imports inside functions and under TYPE_CHECKING count too.
    found = grimp.build_graph("smtom", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: found.find_modules_directly_imported_by(module) for module in found.modules}
    assert "smtom.bdi.world" in imports["smtom.cli.options"]
    circles = [c for c in nx.strongly_connected_components(nx.DiGraph(imports)) if len(c) > 1]
    assert circles == []


@pytest.mark.parametrize("path", BENCHMARKS, ids=lambda path: path.stem)
def test_a_benchmark_imports_only_names_that_smtom_has(path):
    # Many need a baseline's library too, so the whole file cannot be imported here.
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("smtom"):
            exec(ast.unparse(node), {})
