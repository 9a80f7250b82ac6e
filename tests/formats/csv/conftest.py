import itertools

import pytest

from etl.formats.csv import reader, spans


@pytest.fixture(autouse=True)
def small_files_go_the_way_of_large_ones(monkeypatch):
    monkeypatch.setattr("etl.values.cells.SMALL_INPUT", 0)


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a fresh file, and return its path."""
    numbers = itertools.count()

    def save(content, name=None):
        path = tmp_path / (name or f"{next(numbers)}.csv")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def shortsighted(monkeypatch):
    """Make guesses on small files as fallible as they are on large ones."""
    monkeypatch.setattr(spans, "LOOK_BACK", 3)
    monkeypatch.setattr(reader, "SAMPLE_BYTES", 1)
