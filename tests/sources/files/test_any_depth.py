import pytest

from etl.errors import EtlError
from tests.formats.reading import put, read_all, text_source

FILES = ["a.csv", "b.txt", "x/c.csv", "x/out.csv/part.csv", "x/y/z/d.csv", "y/e.csv"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("**/*.csv", ["a.csv", *FILES[2:]]),
        ("**/**/*.csv", ["a.csv", *FILES[2:]]),
        ("**", FILES),
        ("x/**", FILES[2:5]),
        ("**/y/**/*.csv", FILES[4:]),
        ("**/z", ["x/y/z/d.csv"]),
        ("{x,y}/**/[de].csv", FILES[4:]),
        ("**.txt", ["b.txt"]),
    ],
)
def test_two_stars_reach_any_depth_and_give_each_file_once(tmp_path, pattern, names):
    for name in [*FILES, "_temporary/f.csv", "x/.git/g.csv", "x/_h.csv"]:
        put(tmp_path / name, name)
    assert read_all(text_source(f"{tmp_path}/{pattern}"))["line"].to_pylist() == names


def test_partition_folders_under_two_stars_become_columns(any_dir):
    put(f"{any_dir}/2024/k=1/deep/a.txt", "a"), put(f"{any_dir}/k=2/b.txt", "b")
    table = read_all(text_source(f"{any_dir}/**/*.txt"))
    assert table.to_pydict() == {"line": ["a", "b"], "k": [1, 2]}


def test_a_loop_of_links_under_two_stars_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(EtlError, match="links to a folder above"):
        text_source(f"{tmp_path}/**/*.csv").plan()
