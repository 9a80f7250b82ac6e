"""What a message advises can be typed on the command line."""

import shlex
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("content", "advice", "flags", "expected"),
    [
        ("Rent,2000\nFood,35\n", "header=True is --header", "--header", "Rent,2000\nFood,35\n"),
        ("A,2000\nB,5\n", "is --no-header", "--no-header", "column_1,column_2\nA,2000\nB,5\n"),
        ('a,b\n"x" y,1\n', "quote=None is --quote ''", "--quote ''", 'a,b\n"""x"" y",1\n'),
        ("a,b\n1,2\n3\n", "is --on-error skip", "--on-error skip", "a,b\n1,2\n"),
    ],
)  # fmt: skip
def test_an_error_gives_flags_that_work(run, content, advice, flags, expected):
    Path("in.csv").write_text(content)
    assert advice in run("convert", "in.csv", "out.csv", code=1).stderr
    run("convert", "in.csv", "out.csv", *shlex.split(flags))
    assert Path("out.csv").read_text() == expected


def test_a_plan_gives_flags_that_work(run):
    Path("in.csv").write_text("day;qty;n\n01/02/2024;12.000;n/a\n03/02/2024;7;1\n")
    shown = run("plan", "in.csv").stdout
    for advice in ("--monthfirst", "is --decimal", "is --null", "schema= is --type"):
        assert advice in shown
    run("convert", "in.csv", "out.csv", "--monthfirst", "--decimal", ",", "--null", "n/a")
    assert Path("out.csv").read_text() == "day,qty,n\n2024-01-02,12000,\n2024-03-02,7,1\n"


def test_a_flag_of_the_input_is_not_offered_for_the_output(run, shop):
    error = run("convert", shop, "--table", "notes", "out.txt", code=1).stderr
    assert "--escape" not in error
    run(
        "convert",
        shop,
        "--table",
        "notes",
        "out.txt",
        *shlex.split(error.rpartition(" is ")[2][:-2]),
    )
    assert Path("out.txt").read_text() == "1\ta,b\n2\tc\\\nd\n"
