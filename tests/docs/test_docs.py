"""The examples in the docstrings, the README and the docs all run."""

import doctest
import importlib
import io
import pkgutil
import re
import shlex
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import has_gpu
from xpmetrics.cli import main
from xpmetrics.cli.vocabulary import GRADE_NAMES, ROLE_NAMES

for library in ("jax", "dask", "matplotlib"):
    pytest.importorskip(library, reason=f"the examples use every extra, {library} too")

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PYTHON_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
CONSOLE_BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
IMPORTS_CUPY = re.compile(r"^[>. ]*(import|from) cupy\b", re.MULTILINE)
OF_FRAMEWORKS = ("ignore:::lightning", "ignore:::keras", "ignore:.*(many workers|pin_memory)")
NOT_FOR_IMPORT = (
    "xpmetrics.__main__",
    "xpmetrics._backend.cupy",
    "xpmetrics._backend.torch",
    "xpmetrics.adapters._",
)


def in_frameworks(case, name):
    """Those that need the frameworks run in the nox session `adapters`, which installs them."""
    if name not in (
        "recipes.md",
        "xpmetrics.adapters.torch_metric",
        "xpmetrics.adapters.nnx_metric",
    ):
        return pytest.param(case, id=name)
    absent = pytest.mark.skipif(not find_spec("lightning"), reason="it runs in `nox -s adapters`")
    return pytest.param(case, id=name, marks=[absent, pytest.mark.filterwarnings(*OF_FRAMEWORKS)])


def docstring_examples():
    names = {module.name for module in pkgutil.walk_packages(xm.__path__, "xpmetrics.")}
    wanted = sorted(name for name in names if not name.startswith(NOT_FOR_IMPORT))
    modules = [xm, *map(importlib.import_module, wanted)]
    found = (test for module in modules for test in doctest.DocTestFinder().find(module))
    return {test.name: test for test in found if test.examples}


def python_blocks(page):
    """Each block with the number of lines before it."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, match.start(2)), textwrap.dedent(match[2]))
        for match in PYTHON_BLOCK.finditer(text)
    ]


def run_doctest(test):
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    outcome = runner.run(test, out=report.append, clear_globs=False)
    assert not outcome.failed, "".join(report)


DOCSTRINGS = docstring_examples()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("name", [in_frameworks(name, name) for name in DOCSTRINGS])
def test_docstring(name):
    DOCSTRINGS[name].globs = {"xm": xm, "np": np}
    run_doctest(DOCSTRINGS[name])


@pytest.mark.parametrize("page", [in_frameworks(x, x.name) for x in filter(python_blocks, PAGES)])
def test_page(page):
    namespace = {"__name__": "__main__"}
    for line, code in python_blocks(page):
        if IMPORTS_CUPY.search(code) and not has_gpu():
            continue
        if code.lstrip().startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), line)
            run_doctest(test)
            namespace = test.globs
        else:
            exec(compile("\n" * line + code, page, "exec"), namespace)


def console_steps(text):
    """Each command of the examples, with what it prints."""
    steps = (
        step for block in CONSOLE_BLOCK.findall(text) for step in f"\n{block}".split("\n$ ")[1:]
    )
    return [
        (shlex.split(command), shown.rstrip())
        for command, _, shown in (x.partition("\n") for x in steps)
    ]


def run_in_console(words):
    with io.StringIO() as printed, redirect_stdout(printed), redirect_stderr(printed):
        main(words[1:])
        return printed.getvalue().rstrip()


def test_the_command_line_prints_what_its_page_shows():
    steps = console_steps((ROOT / "docs/command-line.md").read_text(encoding="utf-8"))
    assert len(steps) > 10
    for words, shown in steps:
        if words[0] == "cat":
            Path(words[1]).write_text(shown + "\n")
        else:
            assert run_in_console(words) == shown


def test_its_page_lists_the_names_of_columns():
    text = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    listed = text.partition("| Named as | Names |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == set().union(GRADE_NAMES, *ROLE_NAMES.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = PYTHON_BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in LOCAL_LINK.findall(prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
