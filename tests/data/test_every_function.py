"""Each function that takes data gives the same from a clean frame and from data as people have them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import umgpy as umg

SLOPE = "Reaction ~ Days + (Days | Subject)"
SLEEP = umg.datasets.load("sleepstudy")[["Reaction", "Days", "Subject"]].astype({"Subject": int})
SLEEP["Cups a day"] = np.arange(len(SLEEP)) * 7 % 5


@pytest.fixture(scope="module")
def fit():
    return umg.fit(SLOPE, SLEEP)


def saved_again(fit, data, folder):
    return umg.load(umg.save(fit, folder / "fit.json"), data).predict().tolist()


def shares(data, level1):
    found = umg.explained_variance(data, outcome="Reaction", level1=level1, cluster="Subject")
    return found.within


CALLS = {
    "fit": lambda fit, data, _: umg.fit(SLOPE, data).params.to_dict(),
    "fit_all": lambda fit, data, _: [each.loglik for each in umg.fit_all([SLOPE, "Reaction ~ `Cups a day`"], data)],
    "compile": lambda fit, data, _: umg.compile(SLOPE, data).loglik(fit.params),
    "validate": lambda fit, data, _: umg.validate(SLOPE, data).findings,
    "from_formula": lambda fit, data, _: umg.from_formula(SLOPE, data),
    "equations": lambda fit, data, _: str(umg.equations(SLOPE, data=data)),
    "eda": lambda fit, data, _: list(umg.eda("Reaction ~ Days", data)),
    "predict": lambda fit, data, _: fit.predict(data).tolist(),
    "load": saved_again,
    "implied": lambda fit, data, _: umg.implied(fit, cluster=308, data=data).covariance.to_numpy().tolist(),
    "explained_variance": lambda fit, data, _: shares(data, ["Days", "Cups a day"]),
    "check_independencies": lambda fit, data, _: str(
        umg.check_independencies(umg.from_lavaan("Days ~ Subject; Reaction ~ Days"), data)
    ),
}


def exported(folder):
    """With a title, decimal commas, names in capitals, and two columns of one name that no model reads."""
    frame = SLEEP.rename(columns=str.upper).assign(a="x", b="y").rename(columns={"a": "Notiz", "b": "Notiz"})
    text = "Schlafstudie März\r\n\r\n" + frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (folder / "d.csv").write_bytes(text.encode("cp1252"))
    return folder / "d.csv"


FORMS = {
    "capitals": lambda _: SLEEP.rename(columns=str.upper),
    "polars": lambda _: pl.from_pandas(SLEEP.rename(columns=str.lower)),
    "arrow": lambda _: pa.table(SLEEP.rename(columns=" {} ".format)),
    "export": exported,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_the_form_of_the_data_changes_nothing(fit, name, form, tmp_path):
    assert CALLS[name](fit, FORMS[form](tmp_path), tmp_path) == CALLS[name](fit, SLEEP, tmp_path)


def test_terms_of_explained_variance_find_their_columns_in_any_letter_case():
    assert shares(SLEEP.rename(columns=str.upper), ["log(Days + 1)"]) == shares(SLEEP, ["log(Days + 1)"])
    with pytest.raises(umg.DataError, match="no column 'Subject'"):
        shares(SLEEP.drop(columns="Subject"), ["Days"])


def test_a_predictor_in_capitals_is_not_held_at_its_typical_value(fit):
    at = pd.DataFrame({"DAYS": [0, 9], "Subject": 1})
    assert umg.implied(fit, at=at).mean.tolist() == pytest.approx([251.405, 345.611], abs=1e-3)  # lme4's line


def test_a_design_in_capitals_keeps_no_real_outcome(fit):
    capitals = SLEEP.drop(columns="Cups a day").rename(columns=str.upper)
    pd.testing.assert_frame_equal(
        umg.simulate(fit, covariates=capitals, rng=1), umg.simulate(fit, covariates=SLEEP.iloc[:, :3], rng=1)
    )
    days = umg.simulate(fit, units={"Subject": 2, "row": 3}, covariates=pd.DataFrame({"DAYS": [0, 4, 8]}), rng=1)
    assert days["Days"].tolist() == [0, 4, 8] * 2


@pytest.mark.parametrize(
    ("dotted", "plain"),
    [(". - Subject", "Days"), ("Days + . - Subject", "Days"), (". + (1 | Subject)", "Days + (1 | Subject)")],
)
def test_the_dot_knows_the_formulas_names_in_capitals(dotted, plain):
    capitals = SLEEP.assign(w=SLEEP["Cups a day"] + 1).drop(columns="Cups a day").rename(columns=str.upper)
    found, expected = (umg.fit(f"Reaction ~ {each}", capitals, weights="w") for each in (dotted, plain))
    assert (found.loglik, found.n_params) == (pytest.approx(expected.loglik), expected.n_params)


def test_the_dot_keeps_a_column_that_differs_from_the_outcome_only_in_case():
    data = SLEEP[["Reaction", "Days"]].set_axis(["y", "Y"], axis=1)
    assert "Y" in umg.fit("y ~ .", data).params


def test_a_misspelt_name_is_not_taken_out_of_the_dot_in_vain():
    with pytest.raises(umg.UmgError, match="Subject"):
        umg.fit("Reaction ~ . - Subjct", SLEEP)
