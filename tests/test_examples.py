"""Run every example: in docstrings, in the manual and in the notebooks."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nbformat
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from tests.kernel import execute

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
NOTEBOOKS = sorted(PROJECT.glob("notebooks/*.ipynb"))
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
    Path("poem.txt").write_text("to be or not to be\nto see\nor not\n")
    Path("sales.csv").write_text(
        "region,item,qty,price\nnorth,pen,2,1.50\nsouth,ink,1,4.25\nnorth,pad,3,2.00\n"
    )
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, region TEXT, qty INTEGER)")
        rows = [(n, "north" if n % 2 else "south", n % 5) for n in range(1, 101)]
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
    return {"etl": etl, "pa": pa, "pc": pc, "__name__": "__main__"}


@pytest.mark.parametrize("example", list(docstring_examples()), ids=lambda example: example.name)
def test_docstring(example, names):
    example.globs = names
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


def test_every_public_name_has_an_example():
    public = {name: getattr(etl, name) for name in etl.__all__}
    for owner in (etl.Dataset, etl.GroupBy):
        public |= {name: getattr(owner, name) for name in dir(owner) if name[0] != "_"}
    assert [
        name for name, value in public.items() if ">>>" not in (inspect.getdoc(value) or "")
    ] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_page(page, names):
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
    [each for each in NOTEBOOKS if "benchmarks" not in each.name],
    ids=lambda notebook: notebook.stem,
)
def test_notebook_on_the_servers(notebook, folder, postgres_url, hdfs_url, hdfs_dir):
    # Two notebooks write the same sample files, so side by side they cannot share a home.
    samples, home = folder / "samples.py", hdfs_dir.removeprefix(hdfs_url)
    samples.write_text(re.sub(r"(?m)^HDFS_HOME = .*", f"HDFS_HOME = {home!r}", samples.read_text()))
    assert hdfs_dir in run_notebook(notebook, folder)
