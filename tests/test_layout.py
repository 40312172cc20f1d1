"""The packages' order, as docs/development.md draws it."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest
from events import REPOSITORY

PACKAGE = REPOSITORY / "hepnn"


def layers():
    page = (REPOSITORY / "docs/development.md").read_text(encoding="utf-8")
    diagram = re.search(r"## Layout.*?```text\n(.*?)```", page, re.S)[1]
    lines = (re.split(r" {3,}", line)[0].split() for line in diagram.splitlines())
    return {name: level for level, names in enumerate(lines) for name in names}


def imports():
    """For each package, the others that it imports anywhere: in functions and for types too."""
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        owner, used = path.relative_to(PACKAGE).parts[0].removesuffix(".py"), set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "hepnn":
                used |= set(node.module.split(".")[1:2] or [alias.name for alias in node.names])
        if not owner.startswith("__"):
            graph.setdefault(owner, set()).update(used - {owner, "__version__"})
    return graph


def test_packages_import_only_from_below_and_without_a_cycle():
    level, graph = layers(), imports()
    assert graph.keys() == level.keys()
    assert [(a, b) for a in graph for b in graph[a] if level[b] < level[a]] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_only_tasks_name_a_task():
    asking = re.compile(r"""(==|!=| in) \(?["'](classify|regress|reconstruct|parameterised)["']""")
    found = [
        path.name
        for path in PACKAGE.rglob("*.py")
        if asking.search(path.read_text(encoding="utf-8"))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("hepnn.write_features(workflow, 'out')", "torch matplotlib"),
        ("hepnn.Run", "torch matplotlib"),
        ("hepnn.predict", "matplotlib"),
        ("hepnn.train(workflow, overrides={'train.steps': 2})", "torch._dynamo"),
    ],
)
def test_no_command_waits_for_a_library_that_it_does_not_need(code, absent):
    script = f"""import sys, hepnn
workflow = {str(REPOSITORY / "workflows/quickstart.yaml")!r}
{code}
print([name for name in {absent.split()} if name in sys.modules])"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
