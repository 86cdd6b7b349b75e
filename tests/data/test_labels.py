"""Labels reach every kind of model, and codes mean the same from one file to the next."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from matplotlib.text import Text

import umgpy as umg

REGIONS = {1: "North", 2: "Mid", 3: "South"}
SCHOOLS = {k: f"Academy {'ABCDEFGHIJKL'[k - 1]}" for k in range(1, 13)}
ANSWERS = {1: "Never", 2: "Sometimes", 3: "Always"}
ITEMS = {"q1": "Likes sums", "q2": "Reads daily", "q3": "Asks for help"}
MIXED = "score ~ hours + factor(region) + private + (1 | school)"


def simulated():
    rng, school = np.random.default_rng(3), np.repeat(np.arange(1, 13), 15)
    trait, hours, region = rng.normal(size=180), rng.uniform(1, 5, 180), rng.integers(1, 4, 180)
    frame = pd.DataFrame({"school": school, "private": school % 2, "region": region, "hours": hours})
    frame["score"] = 50 + hours + region + 3 * rng.normal(size=12)[school - 1] + rng.normal(size=180)
    return frame.assign(**{name: np.digitize(trait + rng.normal(size=180), [-0.7, 0.7]) + 1 for name in ITEMS})


CLEAN = simulated()


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "survey.sav"
    variables = {"score": "Test score", "hours": "Homework", "private": "Sector", **ITEMS}
    values = {"region": REGIONS, "school": SCHOOLS, "private": {0: "State", 1: "Fees"}} | dict.fromkeys(ITEMS, ANSWERS)
    pyreadstat.write_sav(
        CLEAN.rename(columns=str.upper),
        path,
        column_labels={name.upper(): label for name, label in variables.items()},
        variable_value_labels={name.upper(): labels for name, labels in values.items()},
    )
    return path


@pytest.fixture(scope="module")
def mixed(survey):
    return umg.fit(MIXED, survey)


def texts(figure):
    return {" ".join(each.get_text().split()) for each in figure.findobj(Text)}


def test_clusters_are_called_by_their_labels(mixed, tmp_path):
    for fit in (mixed, umg.load(umg.save(mixed, tmp_path / "fit.json"))):
        for table in (fit.effects("school"), fit.ranks("school")):
            assert table["school_label"].tolist() == table["school"].map(SCHOOLS).tolist()
    assert set(SCHOOLS.values()) <= texts(umg.plots.caterpillar(mixed))
    assert "school_label" not in umg.fit(mixed, CLEAN).effects("school")


def test_a_diagram_without_estimates_lists_the_value_labels(survey, tmp_path):
    for model in (MIXED, umg.from_lavaan("score ~ hours", group="region")):
        drawn = umg.draw(umg.compile(model, survey).model).save(tmp_path / "d.svg")
        assert "North, Mid and South" in drawn.read_text()


def test_dummies_and_transformations_keep_their_labels(mixed, survey):
    assert mixed.labels["private"] == "Sector (1 = Fees)"
    labels = umg.fit("log(score) ~ scale(hours)", survey).labels
    assert (labels["scale(hours)"], labels["var(log(score))"]) == ("scale(Homework)", "var(log(Test score))")


@pytest.mark.parametrize("is_long", [False, True])
def test_items_and_their_answers_are_called_by_their_labels(survey, is_long, tmp_path):
    model, data = umg.motifs.irt(list(ITEMS), "graded"), survey
    if is_long:
        model = umg.motifs.irt(model="graded", person="index", item="item", response="value")
        data = CLEAN.reset_index().melt("index", list(ITEMS), "item")
        data.attrs["value_labels"] = {"item": ITEMS, "value": ANSWERS}
    fit = umg.load(umg.save(umg.fit(model, data, nodes=5), tmp_path / "fit.json"))
    assert {*ITEMS.values(), *ANSWERS.values()} <= texts(umg.plots.item_curves(fit))
    assert fit.labels["d[q2,2|3]"] == "Reads daily: Sometimes|Always"
    assert fit.labels["a[q2]"] == "theta → Reads daily"
    assert dict(fit.item_parameters()[["item", "item_label"]].to_numpy()) == ITEMS
    assert "Reads daily" in umg.draw(fit).save(tmp_path / "d.svg").read_text()


def test_the_copies_for_groups_and_classes_have_labels(survey):
    groups = umg.fit(umg.from_lavaan("score ~ hours", group="region"), survey)
    assert groups.labels["score~hours[3]"] == "Homework × region: South"
    groups = umg.fit(umg.from_lavaan("score ~ hours; q1 ~ hours", group="region"), survey)
    assert groups.labels["score~hours[3]"] == "Homework → Test score [South]"
    factors = umg.fit(umg.from_lavaan("f =~ q1 + q2 + q3", group="private"), survey)
    assert {"State", "Fees"} <= texts(umg.diagnostics(factors)["residual_correlations"])
    classes = umg.fit(umg.motifs.lca(list(ITEMS), 2), survey, starts=1, rng=1)
    assert classes.labels["proportions(q1)[3][class 2]"] == "P(Likes sums = Always) [class 2]"


@pytest.mark.parametrize(
    "build",
    [
        lambda x: umg.from_lavaan(f"f =~ q1 + q2 + q3; f ~ {x}"),
        lambda x: umg.motifs.mediation(x, "hours", "score"),
        lambda x: umg.motifs.irt(list(ITEMS), "graded", covariates=[x]),
        lambda x: umg.motifs.lca(list(ITEMS), 2, covariates=[x]),
    ],
)
def test_the_hint_for_a_labelled_predictor_works_in_every_front_end(survey, build):
    with pytest.raises(umg.DataError, match=r"factor\(region\).*I\(region\)"):
        umg.compile(build("region"), survey)
    for name, frame in (("I(region)", CLEAN), ("factor(region)", CLEAN.astype({"region": "category"}))):
        found, expected = umg.compile(build(name), survey), umg.compile(build("region"), frame)
        assert [each.replace(name, "region") for each in found.parameters.names] == list(expected.parameters.names)


def test_labels_and_codes_stand_for_each_other_in_new_rows(mixed, survey):
    worded = CLEAN.assign(region=CLEAN["region"].map(REGIONS), school=CLEAN["school"].map(SCHOOLS))
    assert mixed.predict(worded).tolist() == mixed.predict().tolist()
    assert umg.fit(MIXED, worded).predict(survey).tolist() == pytest.approx(mixed.predict().tolist())
    south = mixed.means("private", at={"region": "South"})["estimate"]
    assert south.tolist() == mixed.means("private", at={"region": 3})["estimate"].tolist()


@pytest.mark.parametrize(("column", "labels"), [("region", {1: "Mid", 2: "North"}), ("school", {1: "Academy B"})])
def test_codes_that_were_given_out_anew_are_refused(mixed, column, labels):
    encoded = CLEAN.copy()
    encoded.attrs["value_labels"] = {column: labels}
    with pytest.raises(umg.DataError, match="in the fitted data its code was"):
        mixed.predict(encoded)


@pytest.mark.parametrize("formula", ["score ~ (1 | school)", "score ~ (1 | private / school)"])
def test_ids_that_lost_or_gained_their_zeros_are_the_same_clusters(formula):
    padded = CLEAN.assign(school=CLEAN["school"].map("{:02}".format))
    for fitted, new in ((padded, CLEAN), (CLEAN, padded)):
        fit = umg.fit(formula, fitted)
        assert fit.predict(new).tolist() == fit.predict().tolist()


def test_ids_that_are_typed_differently_stay_distinct():
    names = ["01", "1", "02", "1.1", "1.10", *"abcdefg"]
    fit = umg.fit("score ~ (1 | school)", CLEAN.assign(school=np.repeat(names, 15)))
    own = dict(zip(names, fit.predict()[::15], strict=True))
    assert fit.predict({"school": ["01", "1", "2"]}).tolist() == [own["01"], own["1"], fit.params["(Intercept)"]]
    assert fit.predict({"school": [1, 2]}).tolist() == [own["1"], own["02"]]
    with pytest.raises(umg.DataError, match=r"'1.1' or '1.10'"):
        fit.predict({"school": [1.10]})


def test_the_names_of_clusters_go_with_a_saved_fit_and_not_with_its_model(tmp_path):
    data, formula = umg.datasets.load("sleepstudy").astype({"Subject": int}), "Reaction ~ Days + (1 | Subject)"
    data.attrs["value_labels"] = {"Subject": {308: "Patient Q"}}
    fit = umg.fit(formula, data)
    for model in (fit.model, umg.from_formula(formula, data)):
        path = umg.save(model, tmp_path / "model.json")
        assert "Patient Q" not in path.read_text(encoding="utf-8") and umg.load(path) == model
    opened = umg.load(umg.save(fit, tmp_path / "fit.json"))
    assert opened.model == fit.model and "Patient Q" in opened.effects("Subject")["Subject_label"].tolist()
