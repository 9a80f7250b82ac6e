"""Run every example: in docstrings, in the manual and in the notebooks."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import etl
from tests.kernel import execute

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
CONTENTS, TUTORIAL = PROJECT / "docs/README.md", PROJECT / "docs/tutorial.md"
NOTEBOOKS = sorted(PROJECT.glob("notebooks/*.ipynb"))
SERVERLESS = {"5-benchmarks", "7-to-iceberg-and-back"}
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def docstring_examples():
    for module in pkgutil.walk_packages(etl.__path__, "etl."):
        source = module.module_finder.find_spec(module.name).origin
        if source.endswith(".py") and ">>>" in Path(source).read_text():
            found = doctest.DocTestFinder().find(importlib.import_module(module.name))
            yield from (test for test in found if test.examples)
    yield doctest.DocTestParser().get_doctest(etl.__doc__, {}, "etl", etl.__file__, 0)


@pytest.fixture
def names(tmp_path, monkeypatch):
    """Enter a folder with the files that examples use, and return the names that they assume."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(BLOCK.search(CONTENTS.read_text())[1], names)
    return names


@pytest.mark.parametrize("example", list(docstring_examples()), ids=lambda example: example.name)
def test_docstring(example, names):
    example.globs = {name: names[name] for name in ("etl", "pa", "pc", "__name__")}
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


def test_every_public_name_has_an_example():
    public = {name: getattr(etl, name) for name in etl.__all__}
    for owner in (etl.Dataset, etl.GroupBy):
        public |= {name: getattr(owner, name) for name in dir(owner) if name[0] != "_"}
    assert [
        name for name, value in public.items() if ">>>" not in (inspect.getdoc(value) or "")
    ] == []


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in (CONTENTS, TUTORIAL) and BLOCK.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_page(page, names):
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)


def test_tutorial_runs_in_an_empty_folder_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    blocks = r"(?ms)(?<!<!-- not run -->\n)^```(python|sh|text)\n(.*?)^```"
    for language, block in re.findall(blocks, TUTORIAL.read_text()):
        if language == "python":
            exec(compile(block, TUTORIAL.name, "exec"), names)
        elif language == "text":
            assert capsys.readouterr().out == block
        else:
            for command in block.splitlines():
                subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    # The command went on from the loads in Python, and so found nothing to change.
    assert len(etl.history("lake/orders")) == 2


def test_contents_list_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", CONTENTS.read_text()))
    assert {page.name for page in PAGES} - listed == {CONTENTS.name}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the notebooks' folder, for a kernel with a profile of its own."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "benchmarks").symlink_to(PROJECT / "benchmarks")
    return shutil.copytree(
        PROJECT / "notebooks", tmp_path / "notebooks", ignore=lambda *_: ["scratch"]
    )


def run_notebook(notebook, folder):
    book = nbformat.read(notebook, as_version=4)
    execute(book, folder)
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    return str(outputs)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.stem)
def test_notebook_on_embedded_defaults(notebook, folder, monkeypatch):
    for name in ("ETL_POSTGRES_URL", "ETL_HDFS_URL"):
        monkeypatch.delenv(name, raising=False)
    assert "hdfs://" not in run_notebook(notebook, folder)


@pytest.mark.parametrize(
    "notebook",
    [each for each in NOTEBOOKS if each.stem not in SERVERLESS],
    ids=lambda notebook: notebook.stem,
)
def test_notebook_on_the_servers(notebook, folder, postgres_url, hdfs_url, hdfs_dir):
    # Two notebooks write the same sample files, so side by side they cannot share a home.
    samples, home = folder / "samples.py", hdfs_dir.removeprefix(hdfs_url)
    samples.write_text(re.sub(r"(?m)^HDFS_HOME = .*", f"HDFS_HOME = {home!r}", samples.read_text()))
    assert hdfs_dir in run_notebook(notebook, folder)
