"""The type of a CSV column changes none of its cells, unless `types=` asks for it."""

import pytest

import feedmill as fm
from formats import records
from helpers import write


def table(folder, cells, name="a.csv"):
    return write(folder / name, "n,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))


def values(path, **how):
    return [record["v"] for record in fm.read(path, **how)]


@pytest.mark.parametrize(
    "cells", ["1.10 1.20 10.00 1.10", "1 1.0 2.00 0.5", "0.5 1e5 1e-05", "1 2.5e+20 3"]
)
def test_ordinary_numbers_load_as_floats(tmp_path, cells):
    assert values(table(tmp_path, cells.split())) == [float(cell) for cell in cells.split()]


@pytest.mark.parametrize("rows", [1, 10_001])
@pytest.mark.parametrize(
    ("first", "odd"),
    [
        ("1.1", "1.10"),
        ("1.10", "1.1"),
        ("3.9", "3.10"),
        ("7", "1e5"),
        ("0.5", "9007199254740993"),
        ("1.5", "-9007199254740993"),
    ],
)
def test_a_cell_that_a_number_would_change_is_an_error(tmp_path, rows, first, odd):
    path = table(tmp_path, [first] * rows + [odd])
    with pytest.raises(fm.DataError, match=rf'line {rows + 2}.*"{odd}".*\n.*types={{"v": "str"}}'):
        list(fm.read(path).batch(500))
    assert values(path, types={"v": "str"})[-2:] == [first, odd]
    assert values(path, types={"v": "float"})[-1] == float(odd)
    assert len(list(fm.read(path).keep("n"))) == rows + 1


@pytest.mark.parametrize("odd", ["007", "12a", "True", "18446744073709551616"])
def test_a_later_file_cannot_put_text_among_numbers(tmp_path, odd):
    table(tmp_path, ["7", "8"])
    table(tmp_path, [odd], "b.csv.gz")
    with pytest.raises(
        fm.DataError, match=r"b\.csv\.gz, line 2.*no plain whole number.*\n.*types="
    ):
        values(tmp_path)
    assert values(tmp_path, types={"v": str}) == ["7", "8", odd]


def test_long_ids_stay_whole_numbers(tmp_path):
    assert values(table(tmp_path, [2**53 + 1, ""])) == [2**53 + 1, None]


def test_types_name_what_each_column_holds(tmp_path):
    path = write(tmp_path / "a.tsv", "1.10\t007\t1\t0\t5\nNA\t8.0\t\tTrue\t6\n")
    types = {"a": "str", "b": "int", "c": "float", "d": "bool", "text": "int"}
    found = records(fm.read(path, columns=list(types), types=types))
    assert repr([list(record.values()) for record in found]) == repr(
        [["1.10", 7, 1.0, False, 5], ["NA", 8, None, True, 6]]
    )


def test_types_that_do_not_fit_are_refused(tmp_path):
    path = table(tmp_path, ["1", "1.5"])
    with pytest.raises(fm.DataError, match=r'line 3.*`v`, the cell "1\.5" is no whole number'):
        values(path, types={"v": "int"})
    with pytest.raises(fm.RecipeError, match="names `w`, but the columns are `n` and `v`"):
        values(path, types={"w": "int"})
    with pytest.raises(fm.RecipeError, match='"str", "int", "float" or "bool"'):
        values(path, types={"v": "date"})


def test_the_header_of_one_column_with_row_names_is_no_title(tmp_path):
    path = write(tmp_path / "a.csv", '"x"\n"a",NA\n"b",1\n"c",2\n')
    with pytest.raises(fm.DataError, match=r"line 2.*has 2 cells"):
        list(fm.read(path))
