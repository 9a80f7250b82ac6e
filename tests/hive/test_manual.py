"""Run the examples that need a metastore, which the test of the whole manual leaves out."""

import doctest
import re
from pathlib import Path

import pytest

import etl

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", (DOCS / page).read_text()))


@pytest.fixture
def names(metastore, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIVE_CONF_DIR", str(tmp_path))
    entry = f"<property><name>hive.metastore.uris</name><value>{metastore}</value></property>"
    Path("hive-site.xml").write_text(f"<configuration>{entry}</configuration>")
    exec(blocks("README.md"), names := {})
    return names


def test_the_page(names, hive_database):
    exec(blocks("hive.md").replace('"shop.', f'"{hive_database}.'), names)
    assert etl.read_hive(f"{hive_database}.daily").count() == 3


def test_the_docstrings(names, hive_database):
    text = f"{etl.Dataset.write_hive.__doc__}\n{etl.read_hive.__doc__}"
    text = text.replace("# doctest: +SKIP", "").replace('"shop.', f'"{hive_database}.')
    examples = doctest.DocTestParser().get_doctest(text, names, "hive", None, 0)
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 3)
