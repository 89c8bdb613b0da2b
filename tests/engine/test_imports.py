"""No module of the package imports itself by way of others."""

import ast
from collections.abc import Iterator
from pathlib import Path

import xpmetrics

ROOT = Path(xpmetrics.__file__).parent


def imports_in(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """The imports that can run, at the top level or in a function: not those for type checkers."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports_in(child)


def import_graph(sources: dict[str, str]) -> dict[str, set[str]]:
    """For each module's name, the names of the modules among `sources` that it imports.

    Python also runs the `__init__.py` of every package above an imported module. That counts only
    where a name is taken from the package itself.
    """
    graph = {}
    for module, source in sources.items():
        imported = set()
        for node in imports_in(ast.parse(source)):
            for alias in node.names:
                if isinstance(node, ast.Import):
                    imported.add(alias.name)
                else:
                    assert not node.level, f"{module} has a relative import"
                    submodule = f"{node.module}.{alias.name}"
                    imported.add(submodule if submodule in sources else node.module)
        graph[module] = imported & sources.keys()
    return graph


def circles_in(graph: dict[str, set[str]]) -> list[list[str]]:
    """The groups of modules in which each imports all the others, directly or not."""
    reached = {}
    for start, imported in graph.items():
        reached[start], waiting = set(), list(imported)
        while waiting:
            module = waiting.pop()
            if module not in reached[start]:
                reached[start].add(module)
                waiting += graph[module]
    groups = {frozenset(b for b in reached[a] if a in reached[b]) for a in graph}
    return sorted(sorted(group) for group in groups if group)


def package_sources() -> dict[str, str]:
    sources = {}
    for path in ROOT.rglob("*.py"):
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        sources[name.removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return sources


def test_the_package_has_no_circle_of_imports():
    assert circles_in(import_graph(package_sources())) == []


def test_a_circle_is_found_through_a_function_but_not_through_type_checking():
    sources = {
        "p": "from p.a import f",
        "p.a": "from p import b",
        "p.b": "def g():\n    import p.a",
        "p.c": "from p.d import h",
        "p.d": "if TYPE_CHECKING:\n    from p.c import C",
    }
    assert circles_in(import_graph(sources)) == [["p.a", "p.b"]]
