"""The forms that streamed data come in, their faults, and what the fit can do without its rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.large import assert_same_fit, pupils, split
from typer.testing import CliRunner

import umgpy as umg
from umgpy.cli.commands import app
from umgpy.data.streaming import sources
from umgpy.errors import ArgumentError, DataError, FileError, UnsupportedError

SIMPLE = "y ~ x + (1 | school)"


@pytest.fixture
def frame():
    return pupils(1200)


@pytest.fixture
def passes(monkeypatch):
    fold, calls = sources.Files.fold, []
    monkeypatch.setattr(sources.Files, "fold", lambda *given: calls.append(1) or fold(*given))
    return calls


def test_a_folder_a_list_and_a_pattern_are_the_same_data(frame, tmp_path):
    pattern, whole = split(frame, tmp_path), umg.fit(SIMPLE, frame)
    (tmp_path / "_SUCCESS").touch()
    for data in (pattern, tmp_path, sorted(tmp_path.glob("*.parquet")), tmp_path / "*"):
        assert_same_fit(umg.fit(SIMPLE, data), whole)


def test_text_files_each_find_their_own_types(frame, tmp_path):
    frame["id"] = np.where(frame.school == 129, "0100", frame.school.astype(str))
    frame["siblings"] = np.where(frame.school == 129, "3+", (frame.year % 3).astype(str))
    formula = "y ~ cluster_mean(x, id) + siblings + (1 | id)"
    streamed = umg.fit(formula, split(frame, tmp_path, ending="csv"))
    assert_same_fit(streamed, umg.fit(formula, frame))
    assert len(streamed.effects("id")) == 30


def test_folder_names_of_a_partitioned_data_set_are_columns(frame, tmp_path):
    frame.to_parquet(tmp_path / "set", partition_cols=["sector", "year"], index=False)
    formula = "y ~ x + sector + year + (1 | school)"
    assert_same_fit(umg.fit(formula, tmp_path / "set"), umg.fit(formula, frame))


def test_declared_categories_keep_their_order(frame, tmp_path):
    frame["sector"] = pd.Categorical(frame.sector, ["state", "other", "private", "church"])
    frame["band"] = pd.Categorical.from_codes(frame.school // 5 - 20, list("fedcba"), ordered=True)
    formula = "y ~ sector + band + (1 | school)"
    assert_same_fit(umg.fit(formula, split(frame, tmp_path)), umg.fit(formula, frame))


def test_categories_that_each_file_declares_alone(frame, tmp_path):
    for k, rows in enumerate((frame[:600], frame[600:])):
        rows.astype({"sector": "category", "name": "category"}).to_parquet(tmp_path / f"{k}.parquet")
    formula = "y ~ sector + (1 | name)"
    assert_same_fit(umg.fit(formula, tmp_path), umg.fit(formula, frame))


def test_empty_files_and_files_with_no_complete_row(frame, tmp_path):
    split(frame, tmp_path)
    frame[:0].to_parquet(tmp_path / "a.parquet")
    frame[:5].assign(x=None).to_parquet(tmp_path / "b.parquet")
    frame[:9].assign(school=[np.nan] * 4 + [100.0] * 5).to_parquet(tmp_path / "c.parquet")
    streamed = umg.fit(SIMPLE, tmp_path)
    assert streamed.losses == {"x": 5, "school": 4}
    assert streamed.loglik == pytest.approx(umg.fit(SIMPLE, pd.concat([frame, frame[4:9].assign(school=100)])).loglik)


def test_a_text_file_with_only_a_header_adds_no_rows(frame, tmp_path):
    frame[:0].to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(umg.DataError, match="no rows"):
        umg.fit(SIMPLE, tmp_path)
    assert umg.fit(SIMPLE, split(frame, tmp_path, 2, "csv")).loglik == pytest.approx(umg.fit(SIMPLE, frame).loglik)


def test_a_single_file_is_streamed_only_if_it_is_huge(frame, tmp_path, monkeypatch):
    frame.to_parquet(path := tmp_path / "all [2].parquet")
    whole = umg.fit(SIMPLE, path)
    assert len(whole.predict()) == len(frame)
    monkeypatch.setattr(sources, "MOST_VALUES_READ_WHOLE", 3000)
    monkeypatch.setattr(sources, "CHUNK_ROWS", 100)
    monkeypatch.setattr(sources, "_LEAST_MERGED", 10)
    streamed = umg.fit(SIMPLE, path)
    assert not streamed.basis.has_rows
    assert_same_fit(streamed, whole)


def test_the_dot_takes_the_names_from_the_first_file(frame, tmp_path):
    few = frame[["y", "x", "sex"]]
    assert_same_fit(umg.fit("y ~ .", split(few, tmp_path)), umg.fit("y ~ .", few))


@pytest.mark.parametrize(
    ("formula", "count"),
    [("y ~ x * sex + (x | school/label)", 1), ("y ~ sector + (1 | school)", 2), ("y ~ scale(x) + center(w)", 2)],
)
def test_the_data_are_read_as_seldom_as_can_be(frame, tmp_path, passes, formula, count):
    str(umg.fit(formula, split(frame, tmp_path)).summary())
    assert len(passes) == count


def test_parameters_in_a_plate(frame, tmp_path):
    pattern = split(frame, tmp_path)
    school, sector = (umg.Plate(name=name, column=name) for name in ("school", "sector"))
    absorbed = umg.promote(umg.from_formula("y ~ x + (1 | area)"), "(Intercept)", school, to="per_unit")
    two = umg.promote(absorbed, "x", sector, to="per_unit")
    for model in (absorbed, umg.promote(absorbed, "x", "school", to="per_unit"), two):
        assert_same_fit(umg.fit(model, pattern), umg.fit(model, frame))


def test_a_predictor_that_varies_only_between_files_stays_with_the_rows(frame, tmp_path):
    first, second = frame.assign(wave=0), frame.assign(wave=1, y=frame.y[::-1].to_numpy())
    both = pd.concat([first, second], ignore_index=True)
    formula = "y ~ wave + size + (1 | school)"
    assert_same_fit(umg.fit(formula, split(both, tmp_path, 2)), umg.fit(formula, both))


def test_codes_for_missing_values_are_counted_over_all_files(frame, tmp_path):
    frame.loc[np.arange(301, 1200, 7), "w"] = -99
    formula = "y ~ w + (1 | school)"
    streamed = umg.fit(formula, split(frame, tmp_path))
    assert_same_fit(streamed, umg.fit(formula, frame))
    assert "is -99 in 129 row(s)" in streamed.findings[0].message


@pytest.mark.parametrize(
    ("formula", "options", "column", "value", "message"),
    [
        (SIMPLE, {}, "x", np.inf, "'x' is infinite"),
        (SIMPLE, {}, "y", -np.inf, "'y' is infinite"),
        ("y ~ scale(x)", {}, "x", np.inf, "'x' is infinite"),
        ("y ~ log(w)", {}, "w", -1, "is not a finite number"),
        (SIMPLE, {"weights": "w"}, "w", 0, "is a weight, but is not positive"),
    ],
)
def test_a_fault_names_its_file_and_row(frame, tmp_path, formula, options, column, value, message):
    frame.loc[677, column] = value
    with pytest.raises(DataError, match=rf"{message}.* row 77 \(counting from 0\) of '.*part2.parquet'"):
        umg.fit(formula, split(frame, tmp_path), **options)


def test_text_in_one_file_of_a_numeric_column(frame, tmp_path):
    frame["x"] = frame.x.astype(object).mask(frame.index == 677, "absent")
    with pytest.raises(DataError, match=r"row 77 \(counting from 0\) of '.*part2.csv' holds 'absent'"):
        umg.fit(SIMPLE, split(frame, tmp_path, ending="csv"))


def test_a_cluster_variable_that_differs_between_files(frame, tmp_path):
    model = umg.from_formula("y ~ size + (1 | school)", frame)
    split(frame, tmp_path)
    frame[:3].assign(size=1.0).to_parquet(tmp_path / "z.parquet")
    with pytest.raises(DataError, match=r"varies within school 100.*(part0.*z.parquet|z.parquet.*part0)"):
        umg.fit(model, tmp_path)


def test_faults_of_the_files(frame, tmp_path):
    with pytest.raises(FileError, match="No file matches"):
        umg.fit(SIMPLE, tmp_path / "*.parquet")
    pattern = split(frame, tmp_path)
    with pytest.raises(ArgumentError, match="named twice"):
        umg.fit(SIMPLE, [pattern, tmp_path / "part1.parquet"])
    frame.rename(columns={"school": "schol"}).to_parquet(tmp_path / "z.parquet")
    with pytest.raises(DataError, match=r"z.parquet.*no column 'school'.*schol"):
        umg.fit(SIMPLE, pattern)
    (tmp_path / "z.parquet").write_text("not Parquet")
    with pytest.raises(FileError, match=r"z.parquet.*not a sound"):
        umg.fit(SIMPLE, pattern)
    (tmp_path / "notes.csv").write_text("a,b")
    with pytest.raises(FileError, match="Say which are the data"):
        umg.fit(SIMPLE, tmp_path)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (umg.from_formula("passed ~ x + (1 | school)", family="bernoulli"), "a Dask frame would do"),
        (umg.from_formula(SIMPLE, variance=umg.Variance(form="log", on="x")), "weigh the rows again"),
        (umg.from_formula(SIMPLE, correlation=umg.Correlation(form="ar1", time="x")), "serial correlation"),
        (umg.with_priors(umg.from_formula(SIMPLE)), "priors"),
        (umg.mixture(umg.from_formula("y ~ x"), 2), "latent class"),
        (umg.from_lavaan("level: 1\ny ~~ x\nlevel: 2\ny ~~ x\nsize ~ y", cluster="school"), "not one for each row"),
    ],
)
def test_other_models_are_refused_with_the_reason(frame, tmp_path, model, reason):
    with pytest.raises(UnsupportedError, match=reason):
        umg.fit(model, split(frame, tmp_path))


@pytest.mark.parametrize("function", [umg.validate, umg.eda, umg.compile, lambda m, data: umg.fit_all([m], data)])
def test_other_functions_say_why_they_cannot_stream(frame, tmp_path, function):
    with pytest.raises(UnsupportedError, match="only fit streams"):
        function(SIMPLE, split(frame, tmp_path))


def test_views_outlive_the_files(frame, tmp_path):
    formula = "y ~ center(x) + sex + (x | school)"
    streamed, whole = umg.fit(formula, split(frame, tmp_path), weights="w"), umg.fit(formula, frame, weights="w")
    smaller = umg.fit("y ~ sex + (1 | school)", tmp_path, weights="w")
    for path in tmp_path.iterdir():
        path.unlink()
    assert str(streamed.summary()) == str(whole.summary())
    assert str(umg.table(streamed)) == str(umg.table(whole))
    for view in (lambda f: f.predict(frame[:9]), lambda f: f.icc(), lambda f: f.glance(), lambda f: f.means("sex")):
        pd.testing.assert_frame_equal(pd.DataFrame(view(streamed)), pd.DataFrame(view(whole)), rtol=1e-4)
    assert umg.compare(smaller, streamed).chisq.iloc[1] == pytest.approx(umg.compare(smaller, whole).chisq.iloc[1])
    umg.draw(streamed).save(tmp_path / "fit.svg")
    umg.save(streamed, tmp_path / "fit.json")
    assert len(umg.load(tmp_path / "fit.json", data=frame).predict()) == len(frame)
    assert pickle.loads(pickle.dumps(streamed)).loglik == streamed.loglik


def test_what_needs_the_rows_says_so(frame, tmp_path):
    fit = umg.fit(SIMPLE, split(frame, tmp_path))
    for view in (
        fit.predict,
        lambda: umg.bootstrap(fit, 2),
        lambda: umg.simulate(fit),
        lambda: fit.tidy(errors="robust"),
    ):
        with pytest.raises(UnsupportedError, match="streamed fit holds none"):
            view()


def test_fits_to_other_rows_are_not_compared(frame, tmp_path):
    pattern = split(frame, tmp_path)
    with pytest.raises(ArgumentError, match="different rows"):
        umg.compare(umg.fit(SIMPLE, pattern), umg.fit("y ~ x + gappy + (1 | school)", pattern))


def test_the_command_line_streams_a_pattern_or_a_folder(frame, tmp_path):
    pattern = split(frame, tmp_path, ending="csv")
    for data in ([pattern], [str(tmp_path)], map(str, tmp_path.iterdir())):
        assert "1,200" in CliRunner().invoke(app, ["fit", SIMPLE, *data], catch_exceptions=False).output
    with pytest.raises(ArgumentError, match="is an input"):
        CliRunner().invoke(app, ["fit", SIMPLE, pattern, "-o", str(tmp_path / "part1.csv")], catch_exceptions=False)


def test_a_cluster_variable_centres_to_exactly_zero(frame, tmp_path):
    with pytest.raises(DataError, match="is constant"):
        umg.fit("y ~ I(size - cluster_mean(size, school)) + (1 | school)", split(frame, tmp_path))


def test_ids_typed_as_decimals_stay_apart_across_files(frame, tmp_path):
    rooms = frame["y"].rank(method="first").astype(int) % 12 + 1
    data = frame[["y", "x"]].assign(room="1." + rooms.astype(str))
    data[rooms < 10].to_csv(tmp_path / "a.csv", index=False)
    data[rooms >= 10].to_csv(tmp_path / "b.csv", index=False)
    assert_same_fit(umg.fit("y ~ x + (1 | room)", tmp_path), umg.fit("y ~ x + (1 | room)", data))
