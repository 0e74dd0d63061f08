"""Calls go one way: down the order of sql/order.txt, and down the layers of the package."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SQL_FOLDERS = (ROOT / "sql/order.txt").read_text().split()
DEFINITION = r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE|AGGREGATE|TYPE|VIEW) madpca\.(\w+)"


def sql_texts():
    return {
        path: re.sub(r"(?m)^\s*--.*$", "", path.read_text())
        for folder in SQL_FOLDERS
        for path in (ROOT / "sql" / folder).rglob("*.sql")
    }


def calls_against_the_order(texts):
    def rank(path):
        return SQL_FOLDERS.index(path.relative_to(ROOT / "sql").parts[0])

    homes = {name: path for path, text in texts.items() for name in re.findall(DEFINITION, text)}
    return {
        f"{path.relative_to(ROOT)} uses {name} of {homes[name].relative_to(ROOT)}"
        for path, text in texts.items()
        for name in re.findall(r"madpca\.(\w+)", text)
        if name in homes and rank(homes[name]) > rank(path)
    }


def test_sql_calls_go_one_way():
    assert sorted(calls_against_the_order(sql_texts())) == []


# The package's layers, lowest first. A module imports only from its own layer and those before it.
PYTHON_LAYERS = [
    "errors",
    "text",
    "terminal",
    "options",
    "kernels",
    "results",
    "db",
    "memory",
    "fitting",
    "in_place",
    "interop",
    "report",
    "server",
    "api",
    "recall",
    "__init__",
    "demo",
    "cli",
    "__main__",
]
ENTRY_POINTS = "madpca.db.entry_points"
MOST_ENTRY_POINTS = 15


def python_trees():
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
        for path in (ROOT / "madpca").rglob("*.py")
    }


def import_graph(trees):
    """What each module imports, also inside functions and for type checking."""

    def module_of(name):
        found = [module for module in (name, f"{name}.__init__") if module in trees]
        return found[0] if found else module_of(name.rpartition(".")[0])

    def imported(node):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports must be absolute"
            return [f"{node.module}.{alias.name}" for alias in node.names]
        return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []

    return {
        module: {
            module_of(name) for node in ast.walk(tree) for name in imported(node) if name.startswith("madpca")
        }
        for module, tree in trees.items()
    }


def imports_against_the_order(trees):
    def rank(module):
        return PYTHON_LAYERS.index(module.split(".")[1])

    graph = import_graph(trees)
    return {(module, used) for module in graph for used in graph[module] if rank(used) > rank(module)}


def private_names(tree, kinds):
    """The private SQL objects of these kinds that a module's strings name. Docstrings may name any."""
    pattern = rf"CREATE (?:OR REPLACE )?(?:{kinds}) (?:madpca|@extschema@)\.(_\w+)"
    scripts = [*(ROOT / "sql").rglob("*.sql"), *(ROOT / "migrations").glob("*.sql")]
    defined = {name for path in scripts for name in re.findall(pattern, path.read_text())}
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
    return defined & {word for node in constants for word in re.findall(r"\w+", str(node.value))}


def test_python_imports_go_one_way():
    assert sorted(imports_against_the_order(python_trees())) == []


def test_python_modules_form_no_cycle():
    TopologicalSorter(import_graph(python_trees())).prepare()


def test_an_import_inside_a_function_counts():
    trees = python_trees() | {"madpca.text": ast.parse("def late():\n    from madpca.db import session")}
    assert imports_against_the_order(trees) == {("madpca.text", "madpca.db.session")}
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(trees)).prepare()


def test_python_has_few_entry_points_into_private_sql():
    functions = private_names(python_trees()[ENTRY_POINTS], "FUNCTION|PROCEDURE|AGGREGATE")
    assert 0 < len(functions) <= MOST_ENTRY_POINTS, sorted(functions)


def test_only_the_entry_points_name_private_sql():
    kinds = "FUNCTION|PROCEDURE|AGGREGATE|TYPE|DOMAIN|VIEW|TABLE"  # a table is also a type
    named = {module: private_names(tree, kinds) for module, tree in python_trees().items()}
    assert {module: names for module, names in named.items() if names and module != ENTRY_POINTS} == {}
