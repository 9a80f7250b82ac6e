"""What is particular to a vendor stands in its folder, and nothing inherits from two classes."""

import ast
import re
from pathlib import Path

import pytest

import etl

PACKAGE = Path(etl.__file__).parent
SEARCHED = ["databases", "sources/sql", "sources/incremental", "cli", "engine", "sinks"]
WORDS = {
    "postgres": r"postgres|psycopg|pg8000|\bpg_|libpq|hash\w+extended|::(text|int8)|\bctid",
    "mysql": r"mysql|mariadb|innodb|utf8mb4|information_schema|max_allowed_packet",
    "sqlite": r"sqlite|\browid|\bpragma",
    "informix": r"informix|delimident|systables",
}
# The registry leads to the folders, the demo makes a sample database, and advice gives an example.
EXEMPT = {"databases/registry.py", "cli/demo.py", "cli/advice.py"}
# This flag is Sqoop's, and is about text files.
SQOOP_FLAG = re.compile("(?i)mysql.delimiters")


def modules(*folders):
    return [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]


def code_of(path):
    """Return a module without its comments, docstrings and help, which may give examples."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or (isinstance(node, ast.keyword) and node.arg == "help"):
            node.value = ast.Constant(None)
    return SQOOP_FLAG.sub("", ast.unparse(tree))


@pytest.mark.parametrize("vendor", WORDS)
def test_no_code_outside_a_vendors_folder_names_it(vendor):
    naming = {
        str(path.relative_to(PACKAGE))
        for path in modules(*SEARCHED)
        if re.search(WORDS[vendor], code_of(path), re.IGNORECASE)
    }
    own = {name for name in naming if name.startswith(f"databases/{vendor}/")}
    assert own
    assert naming - own - EXEMPT == set()


def test_no_database_class_has_two_bases():
    nodes = [
        node for path in modules("databases") for node in ast.walk(ast.parse(path.read_text()))
    ]
    bases = {node.name: len(node.bases) for node in nodes if isinstance(node, ast.ClassDef)}
    assert bases["Postgres"] == 1
    assert [name for name, count in bases.items() if count > 1] == []
