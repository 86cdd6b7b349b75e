import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support.fits import INTERCEPT, cbpp_fit, sleep_fit
from support.models import random_slope

import umgpy as umg

ROOT = Path(__file__).parents[1]


def test_the_schema_is_current():
    generated = runpy.run_path(str(ROOT / "schemas" / "generate.py"))
    assert generated["PATH"].read_text(encoding="utf-8") == generated["schema_text"](), "run schemas/generate.py"


@pytest.mark.parametrize(
    "model",
    [
        random_slope(),
        umg.from_formula("log(y) ~ 0 + f * poly(x, 2) + (x || a/b) + (1 | c)"),
        umg.from_lavaan("f =~ a + l*b + c\nd := 2*l"),
    ],
    ids=["hand", "formula", "lavaan"],
)
def test_a_model_comes_back_equal(model, tmp_path):
    assert umg.load(umg.save(model, tmp_path / "m.json")) == model


@pytest.mark.parametrize("make", [sleep_fit, cbpp_fit])
def test_a_fit_comes_back_with_the_same_results(make, tmp_path):
    fit = make()
    again, rows = umg.load(umg.save(fit, tmp_path / "f.json")), umg.simulate(fit, rng=1)
    assert again.summary() == fit.summary()
    assert again.model == fit.model
    for view in ("tidy", "glance", "effects", "ranks", "anova", "means"):
        assert_frame_equal(getattr(again, view)(), getattr(fit, view)())
    assert again.predict(rows).equals(fit.predict(rows))
    assert_frame_equal(*(each.predict(rows, effects="zero", interval="confidence") for each in (again, fit)))
    assert umg.save(again, tmp_path / "g.json").read_bytes() == (tmp_path / "f.json").read_bytes()


def test_a_saved_fit_holds_no_rows_and_takes_only_its_own_back(tmp_path):
    data, path = umg.datasets.load("sleepstudy"), umg.save(sleep_fit(), tmp_path / "f.json")
    assert str(data["Reaction"][7]) not in path.read_text(encoding="utf-8")
    with pytest.raises(umg.UnsupportedError, match="data="):
        umg.load(path).profile()
    assert_frame_equal(*(each.predict(interval="prediction") for each in (umg.load(path, data), sleep_fit())))
    assert umg.compare(sleep_fit(INTERCEPT), umg.load(path))["df"].iloc[1] == 2
    for other in (data[1:], data.assign(Days=np.roll(data["Days"], 1))):
        with pytest.raises(umg.DataError, match="not the data"):
            umg.load(path, other)


def two_levels():
    return umg.from_lavaan("level: 1\nReaction ~ Days\nlevel: 2\nReaction ~~ Reaction", cluster="Subject"), {}


def two_classes():
    return umg.motifs.lpa(["Reaction", "Days"], 2), {"starts": 2, "rng": 1}


@pytest.mark.parametrize(("make", "view"), [(two_levels, "factor_scores"), (two_classes, "class_probabilities")])
def test_the_effects_of_single_rows_would_give_the_data_away_and_are_not_saved(make, view, tmp_path):
    (model, options), data = make(), umg.datasets.load("sleepstudy")
    fit = umg.fit(model, data, **options)
    path, arguments = umg.save(fit, tmp_path / "f.json"), ["person"] * (view == "factor_scores")
    content = json.loads(path.read_text(encoding="utf-8"))
    assert all(each["mean"]["shape"][0] == 18 for each in content["fit"]["effects"].values())
    assert umg.load(path).summary() == fit.summary()
    assert_frame_equal(umg.load(path).glance(), fit.glance())
    with pytest.raises(umg.UnsupportedError, match="data="):
        getattr(umg.load(path), view)(*arguments)
    assert_frame_equal(*(getattr(each, view)(*arguments) for each in (umg.load(path, data), fit)))


def test_an_entry_cut_from_a_saved_fit_is_named(tmp_path):
    path = umg.save(sleep_fit(), tmp_path / "f.json")
    path.write_text(path.read_text().replace('"":', '"fixed":'))
    with pytest.raises(umg.FileError, match="lacks its entry"):
        umg.load(path).r_squared()


def test_an_error_deep_in_an_expression_is_named_alone(tmp_path):
    path = umg.save("y ~ I(1 + log(x))", tmp_path / "m.json")
    path.write_text(path.read_text().replace('"op":"log"', '"op":"ln"'))
    with pytest.raises(umg.FileError, match=r"error at vertices\[\d\]\.expression\.args\[1\]\.op: [^;]*$"):
        umg.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_loads(encoding, tmp_path):
    model, path = random_slope(predictor="größe"), tmp_path / "m.json"
    path.write_bytes(umg.save(model, path).read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert umg.load(path) == model


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 2, "new": 1'), "version 2.*Upgrade"),
        (lambda text: text.replace('"kind":"covariance"', '"kind":"arc"'), r"edges\[2\]\.kind"),
        (
            lambda text: text.replace('"format_version": 1', '"format_version": "1"'),
            "format_version: Input should be 1",
        ),
        (lambda text: text[:200], "not JSON.*line"),
        (lambda text: "[1, 2]", "not a umgpy file"),
        (lambda text: "[" * 100_000, "not JSON"),
    ],
)
def test_a_fault_in_a_file_is_named(edit, words, tmp_path):
    path = umg.save(random_slope(), tmp_path / "m.json")
    path.write_text(edit(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(umg.FileError, match=words):
        umg.load(path)


def test_a_version_written_with_a_point_loads(tmp_path):
    path = umg.save(random_slope(), tmp_path / "m.json")
    path.write_text(path.read_text(encoding="utf-8").replace('"format_version": 1', '"format_version": 1.0'))
    assert umg.load(path) == random_slope()


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = umg.save(random_slope(), tmp_path / "m.json")

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(umg.FileError, match="No space"):
        umg.save(random_slope(covary=False), path)
    assert umg.load(path) == random_slope()
    assert list(tmp_path.iterdir()) == [path]


def places(node, path=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else list(enumerate(node))[:12]:
            yield (*path, key)
            yield from places(child, (*path, key))


JUNK = [
    None,
    True,
    -1,
    0,
    1e308,
    "",
    "Days",
    "Subject",
    "parameter",
    "mixing",
    "poisson",
    [],
    ["Days"],
    [1],
    {},
    {"op": "log"},
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = umg.save(sleep_fit(), tmp_path_factory.mktemp("fuzz") / "f.json")
    return path, path.read_text(encoding="utf-8")


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_file_gives_a_result_or_an_umg_error(saved, data):
    path, text = saved
    content = json.loads(text)
    if data.draw(st.booleans()):
        del content["fit"]
    *parents, last = data.draw(st.sampled_from(list(places(content))))
    node = content
    for key in parents:
        node = node[key]
    node[last] = data.draw(st.sampled_from(JUNK))
    path.write_text(json.dumps(content), encoding="utf-8")
    try:
        loaded = umg.load(path)
        outcome = loaded.summary() if isinstance(loaded, umg.Fit) else str(umg.validate(loaded))
    except umg.UmgError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("fixed_effects", lambda content: content["fit"]["mean_variances"].pop("observation")),
        ("fixed_effects", lambda content: content["vertices"][0].pop("term")),
        ("mixture", lambda content: content["fit"]["effects"]["Subject"]["nodes"].__setitem__(1, "Days")),
    ],
)
def test_a_fit_that_no_longer_suits_its_graph_is_refused_when_it_is_opened(name, damage, tmp_path):
    content = json.loads((Path(__file__).parent / f"saved/version_1/{name}.json").read_text(encoding="utf-8"))
    damage(content)
    (tmp_path / "f.json").write_text(json.dumps(content), encoding="utf-8")
    with pytest.raises(umg.FileError, match="edited"):
        umg.load(tmp_path / "f.json")


def test_a_model_is_not_saved_over_a_picture_or_data(tmp_path):
    with pytest.raises(umg.ArgumentError, match="writes JSON"):
        umg.save("y ~ x", tmp_path / "model.svg")


def test_a_read_only_file_and_a_pipe_are_left_as_they_are(tmp_path):
    (kept := tmp_path / "kept.json").write_text("old")
    kept.chmod(0o444)
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (kept, pipe):
        with pytest.raises(umg.FileError, match=r"read-only|pipe"):
            umg.save("y ~ x", path)
    assert kept.read_text() == "old" and pipe.is_fifo()


def test_a_file_may_name_its_schema_for_an_editor(tmp_path):
    path = umg.save("y ~ x", tmp_path / "m.json")
    path.write_text(path.read_text().replace("{", '{"$schema": "umgpy.schema.json",', 1))
    assert umg.load(path) == umg.from_formula("y ~ x")
