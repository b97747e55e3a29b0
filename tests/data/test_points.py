"""Users' files of points."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctlib.data import points as points_module
from ctlib.data import table
from ctlib.data.points import load_points
from ctlib.errors import UserError

POINTS = [[1234.5, -2.25], [0.5, 4.0], [-7.0, 0.125]]
CLEAN = "x,y\n1234.5,-2.25\n0.5,4\n-7,0.125\n"
GERMAN = "Größe;Höhe\n1234,5;-2,25\n0,5;4\n-7;0,125\n"
FORMS = {
    "clean": CLEAN,
    "no header": CLEAN[4:],
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN.encode("cp1252"),
    "spaces and decimal commas": "1234,5 -2,25\n0,5 4,0\n-7,0 0,125\n",
    "separator hint": "sep=;\n" + GERMAN,
    "quoted decimal commas": '"1234,5","-2,25"\n"0,5",4\n-7,"0,125"\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "german thousands": GERMAN.replace("1234", "1.234"),
    "french thousands": GERMAN.replace("1234", "1\u202f234"),
    "formatted": 'a,b\n"$1,234.50",(2.25)\n50%,4E0\n\u22127,+.125\n',
    "aligned": "# x y\n 1234.5   -2.25\n    0.5    4\n   -7      0.125\n",
    "typed": CLEAN.replace(",", ", "),
    "title": "Survey of the site\nYear,2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": ",x,y,\n,1234.5,-2.25,\n,0.5,4,\n,-7,0.125,\n",
    "note below": CLEAN + "\nMeasured in May\n",
    "labels and a total": "name,x,y\na,1234.5,-2.25\nb,0.5,4\nc,-7,0.125\nTotal,1228,1.875\n",
    "years as names": "Country,2019,2020\na,1234.5,-2.25\nb,0.5,4\nc,-7,0.125\n",
    "row numbers": ",x,y\n0,1234.5,-2.25\n1,0.5,4\n2,-7,0.125\n",
    "pandas, unnamed": "0,1\n1234.5,-2.25\n0.5,4.0\n-7.0,0.125\n",
    "pandas, unnamed with index": ",0,1\n0,1234.5,-2.25\n1,0.5,4.0\n2,-7.0,0.125\n",
    "pandas, shuffled index": ",x,y\n7,1234.5,-2.25\n2,0.5,4\n5,-7,0.125\n",
    "pandas, saved twice": ",Unnamed: 0,x,y\n0,7,1234.5,-2.25\n1,2,0.5,4\n2,5,-7,0.125\n",
    "a label with a hash": "#1 shop,1234.5,-2.25\nb,0.5,4\nc,-7,0.125\n",
    "all labels with a hash": "#,x,y\n#1,1234.5,-2.25\n#2,0.5,4\n#ff0,-7,0.125\n",
    "comments": "# made in May, 2024, 2025\n" + CLEAN.replace("0.5,4", "#9,9\n#\n0.5,4") + "# 8,8",
    "a labelled row as a comment": "a,1234.5,-2.25\n# z,9,9\nb,0.5,4\n#to do\nc,-7,0.125\n",
    "a cell of two lines": 'note,x,y\n"a,\nb",1234.5,-2.25\n5" tall,0.5,4\n,-7,0.125\n',
    "y first": "Y,X\n-2.25,1234.5\n4,0.5\n0.125,-7\n",
}


def saved(folder, content, name="points.CSV"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder / name)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_points(tmp_path, form):
    assert load_points(saved(tmp_path, FORMS[form])).items.tolist() == POINTS


@pytest.mark.parametrize(
    ("header", "axes"),
    [
        ("# of cars,price", ("# of cars", "price")),
        ("price,# sold", ("price", "# sold")),
        ("# height,weight", ("height", "weight")),
        ("# height weight", ("height", "weight")),
    ],
)
def test_a_hash_stays_in_a_name_unless_it_starts_a_comment(tmp_path, header, axes):
    path = saved(tmp_path, f"{header}\n" + CLEAN[4:].replace(",", "," if "," in header else " "))
    data = load_points(path)
    assert (data.items.tolist(), data.axes) == (POINTS, axes)
    assert load_points(path, ",".join(axes[::-1])).items[:, ::-1].tolist() == POINTS


@pytest.mark.parametrize("name", ["height", None])
@pytest.mark.parametrize("index", [[0, 1, 2], [9, 4, 6]])
def test_one_column_beside_pandas_index_is_no_plane(tmp_path, name, index):
    pd.Series([1.5, 2.5, 0.5], index, name=name).to_csv(path := str(tmp_path / "p.csv"))
    with pytest.raises(UserError, match=r"row numbers and just one column.*columns to 1,2"):
        load_points(path)
    assert load_points(path, "1,2").items.T.tolist() == [index, [1.5, 2.5, 0.5]]


@pytest.mark.parametrize("index", [True, False])
def test_a_wide_table_gives_its_chosen_columns_exactly(tmp_path, index):
    values = np.random.default_rng(0).normal(size=(30, 1000))
    pd.DataFrame(values).to_csv(path := str(tmp_path / "p.csv"), index=index)
    assert np.array_equal(load_points(path, f"{1 + index},{1000 + index}").items, values[:, ::999])
    with pytest.raises(UserError, match=r", \.\.\.; set columns"):
        load_points(path)


def test_a_table_past_the_limits_is_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "parse_numbers", None)
    monkeypatch.setattr(table, "MAX_CELLS", 5000)
    with pytest.raises(UserError, match="100 cells of line 301 it has over 5,000"):
        load_points(saved(tmp_path, "1,2\n" * 300 + "," * 99))
    monkeypatch.setattr(points_module, "MAX_POINTS", 10)
    for rows in (11, 1000):
        with pytest.raises(UserError, match="over 10 points"):
            load_points(saved(tmp_path, "x,y\n" + "1,2\n" * rows))


def test_columns_are_chosen_by_name_or_number(tmp_path):
    path = saved(tmp_path, "Age,Height,Weight\n30,170,60\n41,180,85\n")
    with pytest.raises(UserError, match="'Age', 'Height', 'Weight'; set columns"):
        load_points(path)
    data = load_points(path, "weight, 2")
    assert (data.items.tolist(), data.axes) == ([[60, 170], [85, 180]], ("Weight", "Height"))
    with pytest.raises(UserError, match="columns is 'size,age'"):
        load_points(path, "size,age")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no row has two numbers"),
        ("x\n1\n2\n", "no row has two numbers"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "no row has two numbers"),
        ("1,2\n1,2\n", "fewer than two different points"),
        (CLEAN + "3,\n", "line 5 a value is missing"),
        (CLEAN + "3,NaN\n", "line 5 'NaN'"),
        (CLEAN + "#N/A,3\n", "line 5 '#N/A'"),
        (CLEAN + "1e999,3\n", "line 5 '1e999'"),
        (CLEAN.replace("-2.25", "oops"), "line 2 'oops'"),
        (CLEAN.replace("-2.25", "NA"), "line 2 'NA'"),
        (CLEAN + "3,4,5\n", "line 5 has an extra number"),
        (CLEAN + '3,"4\n5,6\n', "line 5 opens a quote"),
        ("#1 shop,1.5,\nb,1,2\nc,3,4\n", "line 1 a value is missing"),
        ("1,234;5\n6;7\n", "line 1 '1,234' could be 1234 or 1.234"),
        ("1.5;2.5\n3,5;4.5\n", "line 2 '3,5'"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, words):
    with pytest.raises(UserError, match=f"dataset points.CSV: .*{words}"):
        load_points(saved(tmp_path, content))


CLUSTERS = np.random.default_rng(0).normal(size=(400, 2)) / 5 + np.tile([[0, 0], [5, 5]], (200, 1))


@pytest.mark.parametrize("strays", [[[999999, 999999]], [[1, -9999]], [[9999, 1]] * 20])
def test_a_stray_value_is_named(tmp_path, strays):
    points = np.insert(CLUSTERS, 100, strays, axis=0)
    pd.DataFrame(points, columns=["x", "y"]).to_csv(tmp_path / "a.csv", index=False)
    np.save(tmp_path / "a.npy", points)
    for name, row in (("a.csv", "line 102"), ("a.npy", "index 100")):
        with pytest.raises(UserError, match=f"{row}.* holds -?9999.* correct or remove it"):
            load_points(str(tmp_path / name))


def test_a_rare_distant_cluster_and_a_long_tail_are_no_strays(tmp_path):
    for points in (np.r_[CLUSTERS, CLUSTERS[:8] + 1e4], np.exp(8 * CLUSTERS[::2])):
        np.save(tmp_path / "a.npy", points)
        assert np.array_equal(load_points(str(tmp_path / "a.npy")).items, points)


def test_wrong_files_are_named(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"'8gausians' is not a file.*8gaussians"):
        load_points("8gausians")
    with pytest.raises(UserError, match="save its sheet as CSV"):
        load_points(saved(tmp_path, b"PK", "book.xlsx"))
    monkeypatch.setattr(points_module, "MAX_POINTS", 2)
    with pytest.raises(UserError, match="over 2 points"):
        load_points(saved(tmp_path, CLEAN))


def test_npy_equals_csv(tmp_path):
    np.save(tmp_path / "p.npy", np.asfortranarray(POINTS, dtype=">f4"))
    csv = load_points(saved(tmp_path, CLEAN))
    assert load_points(str(tmp_path / "p.npy")).fingerprint == csv.fingerprint


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((2, 9)), r"shape \(2, 9\)"),
        (np.array([[0, 1], [2, np.inf]]), "index 1 holds NaN or infinity"),
        (np.array([[print, 1]], dtype=object), "not a plain array"),
    ],
)
def test_bad_arrays_are_named(tmp_path, array, words):
    np.save(tmp_path / "p.npy", array)
    with pytest.raises(UserError, match=words):
        load_points(str(tmp_path / "p.npy"))


@given(power=st.integers(-200, 200), offset=st.sampled_from([0, 1e6]))
def test_networks_see_the_same_points_at_any_scale(tmp_path_factory, power, offset):
    base = np.random.default_rng(0).normal(size=(20, 2))
    points = (base + offset) * [10.0**power, 1]
    path = tmp_path_factory.mktemp("scale") / "p.csv"
    np.savetxt(path, points, delimiter=",")
    data = load_points(str(path))
    seen = data.batch(np.arange(20))
    np.testing.assert_allclose(seen, (base - base.mean(0)) / base.std(0), atol=1e-5)
    np.testing.assert_allclose(data.restore(seen), points, rtol=1e-4)


def test_a_constant_column_stays_constant(tmp_path):
    data = load_points(saved(tmp_path, "1,0.1\n2,0.1\n4,0.1\n"))
    assert data.batch(np.arange(3)).isfinite().all()
    assert set(data.restore(torch.randn(5, 2))[:, 1]) == {0.1}
