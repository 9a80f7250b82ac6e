"""Run cells in a real Jupyter kernel."""

import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
"""For a process that imports the tests' own modules."""


def execute(book, folder, *, allow_errors=False, **launch):
    # Jupyter picks TCP ports long before the kernel binds them, and another process may take one.
    # A socket's path may be only 107 bytes long, so it is not under tmp_path.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        options = {"resources": {"metadata": {"path": folder}}, "allow_errors": allow_errors}
        NotebookClient(book, config=config, iopub_timeout=60, **options).execute(**launch)


def run_cells(cells, folder):
    """Return the outputs of each cell, errors included."""
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    execute(book, folder, allow_errors=True, env=ENVIRONMENT | {"IPYTHONDIR": str(folder)})
    return [cell.outputs for cell in book.cells]
