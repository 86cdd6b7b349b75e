"""Files that store one column in different ways give the fit of their rows as one table."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support.large import assert_same_fit, pupils

import umgpy as umg
from umgpy.data.streaming import tables
from umgpy.errors import DataError

ROWS = pupils(120)[["y", "x"]]


def parts(*values):
    return [ROWS[k :: len(values)].assign(v=np.resize(np.array(own, object), 60)) for k, own in enumerate(values)]


def saved(frames, folder):
    for k, frame in enumerate(frames):
        frame.to_parquet(folder / f"{k}.parquet")
    return folder


@pytest.mark.parametrize(
    ("formula", "first", "second"),
    [
        ("y ~ factor(v)", ["250.0", "401.9"], ["250.0", "V70.0", "NA"]),
        ("y ~ factor(v)", ["250.0", "V70.0"], ["250.0", "401.9", "NA"]),
        ("y ~ v", ["true", "false"], ["true", "false", "unknown"]),
        ("y ~ v", ["N/A"], ["N/A", "yes", "no"]),
        ("y ~ (1 | v)", ["1E5", "17"], ["1E5", "A7"]),
        ("y ~ (1 | v)", ["1.5", "2.0"], ["1", "2", "3"]),
        ("y ~ v", ["1.200", "900"], ["1.200,5", "2.300"]),
        ("y ~ v", ["1,5", "2"], ["1,250", "3"]),
    ],
)
def test_text_files_are_typed_as_one_file(tmp_path, formula, first, second):
    frames = [each[["y", "v"]].assign(y=each.y.round().astype(int)) for each in parts(first, second)]
    for name, frame in zip(("a.tsv", "b.tsv", "all.tab"), (*frames, pd.concat(frames)), strict=True):
        frame.to_csv(tmp_path / name, sep="\t", index=False)
    assert_same_fit(umg.fit(formula, tmp_path / "*.tsv"), umg.fit(formula, tmp_path / "all.tab"))


def test_each_text_file_is_read_once_in_a_pass(tmp_path, monkeypatch):
    read, paths = tables.read_columns, []
    monkeypatch.setattr(tables, "read_columns", lambda path, *a, **k: paths.append(path.name) or read(path, *a, **k))
    for name in ("a.csv", "b.csv"):
        ROWS.to_csv(tmp_path / name, index=False)
    umg.fit("y ~ x", tmp_path)
    assert paths == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("formula", "values", "types"),
    [
        ("y ~ v", [1, 2, 10], (int, str)),
        ("y ~ cluster_mean(x, v) + (1 | v)", [1, 2, 10, 11], (float, str)),
        ("y ~ cluster_mean(x, v) + (1 | v)", [10**17 + k for k in range(4)], ("int64", "uint64")),
        ("y ~ cluster_mean(x, v) + (1 | v)", pd.date_range("2020", periods=4).date, ("datetime64[s]", object)),
    ],
)
def test_stored_types_may_differ(tmp_path, formula, values, types):
    frames = parts(values, values)
    saved([frame.astype({"v": kind}) for frame, kind in zip(frames, types, strict=True)], tmp_path)
    assert_same_fit(umg.fit(formula, tmp_path), umg.fit(formula, pd.concat(frames).astype({"v": types[0]})))


def test_ordered_levels_follow_every_files_order(tmp_path):
    def fit(*orders):
        typed = zip(parts(*orders), orders, strict=True)
        frames = [frame.astype({"v": pd.CategoricalDtype(own, ordered=True)}) for frame, own in typed]
        return umg.fit("y ~ v", saved(frames, tmp_path))

    assert fit(["mid", "high"], ["low", "mid"]).model.by_name["v"].levels == ("low", "mid", "high")
    with pytest.raises(DataError, match="different orders"):
        fit(["low", "high"], ["high", "low"])


def test_labels_come_from_all_files_and_must_agree(tmp_path):
    def fit(*labels):
        for k, (frame, own) in enumerate(zip(parts([1, 2], [1, 2, 3]), labels, strict=True)):
            pyreadstat.write_sav(frame.infer_objects(), tmp_path / f"{k}.sav", variable_value_labels={"v": own})
        return umg.fit("y ~ factor(v)", tmp_path)

    model = fit({1: "north"}, {1: "North", 2: "south", 3: "west"}).model
    assert model.by_name["factor(v)"].level_labels == ("north", "south", "west")
    with pytest.raises(DataError, match=r"1.sav.*codes 'south' as 1, but an earlier file as 2"):
        fit({1: "north", 2: "south"}, {1: "south", 2: "north"})


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_folders_name_may_hold_a_decimal_or_a_truth(tmp_path, ending):
    whole = ROWS.assign(dose=np.resize([0.5, 1, 10], 120), treated=np.resize([True, False], 120))
    for (dose, treated), rows in whole.groupby(["dose", "treated"]):
        (folder := tmp_path / f"dose={dose}" / f"treated={treated}".lower()).mkdir(parents=True)
        getattr(rows[["y"]], f"to_{ending}")(folder / f"part.{ending}", index=False)
    assert_same_fit(umg.fit("y ~ dose + treated", tmp_path), umg.fit("y ~ dose + treated", whole))
