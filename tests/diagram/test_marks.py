"""What is shown: the lexicon, the labels, the estimates and the findings."""

import re

import pytest
from support.scenes import SLOPE, group, groups, shown, text, texts

import umgpy as umg
from umgpy.diagram.scene import Head, Patch, Stroke

CFA = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"


def look(diagram, name):
    patches = [part for part in group(diagram, "vertex", name).parts if isinstance(part, Patch)]
    return patches[0].shape.form, "white" if patches[0].pen.fill == "#ffffff" else "shaded", len(patches)


def test_each_question_has_its_own_channel():
    diagram = umg.draw(
        umg.Model(
            plates=[umg.Plate(name="p")],
            vertices=[
                umg.observed("x", plate="p"),
                umg.observed("y", plate="p", family="bernoulli"),
                umg.latent("f", plate="p"),
                umg.latent("c", plate="p", classes=2),
                umg.computed("square", "x^2", plate="p"),
                umg.parameter("b"),
                umg.constant("k", 3),
            ],
            edges=[*(umg.dependence(name, "y") for name in ("square", "f", "b", "k")), umg.mixing("c", "b")],
        )
    )
    assert {name: look(diagram, name) for name in ("x", "y", "f", "c", "square", "b", "k")} == {
        "x": ("ellipse", "shaded", 1),
        "y": ("rectangle", "shaded", 1),
        "f": ("ellipse", "white", 1),
        "c": ("rectangle", "white", 1),
        "square": ("ellipse", "shaded", 2),
        "b": ("diamond", "white", 1),
        "k": ("triangle", "white", 1),
    }
    assert [each.name for each in groups(diagram, "loop")] == ["f"]
    assert groups(diagram, "residual") == []
    assert group(diagram, "assignment", "x -> square").parts[0].pen.dashed
    assert group(diagram, "mixing", "c -> b").parts[1].pen.fill == "#ffffff"


def test_random_slope_model_is_the_textbooks():
    diagram = umg.draw(SLOPE)
    assert {text(each) for each in groups(diagram, "vertex")} == {"γ00", "γ10", "β0j", "β1j", "xij", "yij"}
    assert [text(each) for each in groups(diagram, "loop", "residual", "covariance")] == ["τ01", "τ02", "τ12", "σ2"]
    assert [text(each) for each in groups(diagram, "plate")] == ["school j = 1, …, J", "observation i = 1, …, nj"]
    assert [type(part) for part in groups(diagram, "covariance")[0].parts[:3]] == [Stroke, Head, Head]
    assert text(group(diagram, "dependence", "homework -> math")) == "β1j"
    assert text(group(diagram, "key", "key")) == "yij: math xij: homework"


@pytest.mark.parametrize(
    ("formula", "family", "label"),
    [("y ~ x + (1 | g)", None, ""), ("y ~ x + w + (1 | g)", None, "γ10"), ("y ~ x + (1 | g)", "gamma", "γ10")],
)
def test_an_arrow_names_its_coefficient_unless_that_is_evident(formula, family, label):
    assert text(group(umg.draw(formula, family=family), "dependence", "x -> y")) == label


def test_names_notation_and_badge():
    assert text(group(umg.draw(SLOPE, labels="names"), "vertex", "math")) == "mathij"
    assert texts(umg.draw(SLOPE, notation="mlwin")) != texts(umg.draw(SLOPE))
    assert groups(umg.draw(SLOPE, key=False, badge=False), "key", "badge") == []
    assert text(groups(umg.draw(umg.from_formula(SLOPE).replace(badge="structural")), "badge")[0]) == "structural"


def test_variable_labels_reach_the_picture():
    model = umg.from_formula("y ~ v1")
    model = model.replace(
        vertices=[v.replace(label="Hours of homework") if v.name == "v1" else v for v in model.vertices]
    )
    assert "Hours of homework (v1)" in text(group(umg.draw(model), "key", "key"))
    assert text(group(umg.draw(model, labels="labels"), "vertex", "v1")).startswith("Hours of homework")


def test_coefficients_switch_between_diamonds_and_labels():
    def diamonds(diagram):
        return sum(each.outline.form == "diamond" for each in groups(diagram, "vertex"))

    labelled = umg.draw("y ~ a + b", coefficients="labels")
    assert (diamonds(umg.draw("y ~ a + b")), diamonds(labelled)) == (3, 1)  # the intercept is on no edge
    assert text(group(labelled, "dependence", "b -> y")) == "β2"
    model = umg.motifs.factor(4)
    assert (diamonds(umg.draw(model)), diamonds(umg.draw(model, coefficients="diamonds"))) == (0, 3)


def test_path_diagram_leaves_out_only_saturated_intercepts_and_says_so():
    model = umg.motifs.factor(3)
    left_out = {vertex.name for vertex in model.vertices} - shown(umg.draw(model))
    assert left_out == {"y1~1", "y2~1", "y3~1"}
    assert all(name in umg.draw(model).scene.description for name in left_out)
    assert shown(umg.draw(model, intercepts=True)) == set(model.by_name)
    groups_differ = umg.from_lavaan("f =~ y1 + y2 + y3", group="g", group_equal=["loadings", "intercepts"])
    assert shown(umg.draw(groups_differ)) == set(groups_differ.by_name)


def test_slots_other_than_the_mean_are_named():
    weighted = umg.draw("y ~ x + offset(o)", weights="w")
    assert [text(group(weighted, "dependence", f"{name} -> y")) for name in "wo"] == ["weight", "1"]
    by_x = umg.draw("y ~ 1", variance=umg.Variance(form="log", on="x"))
    assert text(group(by_x, "dependence", "x -> y")).startswith("log variance")


def test_distributions_and_legend_on_request():
    assert groups(umg.draw("y ~ x", family="poisson"), "note", "legend") == []
    diagram = umg.draw("y ~ x", family="poisson", distributions=True, legend=True)
    assert text(group(diagram, "note", "y")) == "yi ∼ Poisson log link"
    legend = text(group(diagram, "legend", "legend"))
    assert "observed, categorical" in legend
    assert "covariance" not in legend


def test_fit_shows_estimates_and_unit_counts():
    fit = umg.fit("Reaction ~ Days + (Days | Subject)", umg.datasets.load("sleepstudy"))
    # lme4: 251.405 (6.825) and 10.467 (1.546); residual variance 654.94.
    assert {"251.41", "10.47", "σ2 = 654.94", "Subject j = 1, …, 18"} <= texts(umg.draw(fit))
    assert "observation i = 1, …, nj (180 in all)" in texts(umg.draw(fit))
    assert {"251.4 (6.8)", "10.5 (1.5)"} <= texts(umg.draw(fit, values="errors", digits=1))
    assert "10.47 [7.21, 13.73]" in texts(umg.draw(fit, values="intervals"))
    assert "251.41" not in texts(umg.draw(fit, values="none"))


def test_a_small_estimate_is_not_shown_as_zero():
    model = umg.with_values(umg.from_formula("y ~ x"), {"(Intercept)": -2e9, "x": -0.00031, "var(y)": 1})
    assert {"−0.0003", "−2.00e9"} <= texts(umg.draw(model))


def test_each_level_of_a_factor_has_its_estimate():
    fit = umg.fit("incidence ~ period", umg.datasets.load("cbpp"))
    lines = [f"{k}: {fit.params[f'period{k}']:.2f}".replace("-", "−") for k in (2, 3, 4)]
    assert text(group(umg.draw(fit), "note", "incidence~period")) == " ".join(lines)


def test_a_factors_random_slope_lists_its_variances_by_level():
    fit = umg.fit("mAch ~ sx + (0 + sx | school)", umg.datasets.load("hsb82"))
    assert re.findall(r"\S+\):", text(groups(umg.draw(fit), "loop")[0])) == [
        "var(Male):",
        "var(Female):",
        "cov(Male,Female):",
    ]


def test_an_aliased_coefficient_says_so():
    fit = umg.fit("Reaction ~ Days + I(2 * Days)", umg.datasets.load("sleepstudy"))
    assert "(aliased)" in texts(umg.draw(fit))


def test_data_settle_a_model_as_they_do_a_formula():
    data = umg.datasets.load("hsb82")
    formula = "mAch ~ sector + (1 | school)"
    assert umg.draw(umg.from_formula(formula), data).svg() == umg.draw(formula, data).svg() != umg.draw(formula).svg()


def test_a_defined_parameter_is_written_in_the_edges_symbols():
    model = umg.from_lavaan("m ~ a1*x\ny ~ b*m\nindirect := a1*b")
    assert text(group(umg.draw(model), "note", "indirect")) == "= a1 × b"
    assert len(groups(umg.draw(model, coefficients="diamonds"), "assignment")) == 2


@pytest.mark.parametrize("syntax", [CFA, "visual =~ x1 + a*x2 + a*x3\ntextual =~ x4 + x5 + x6\ntextual ~ visual"])
def test_fixed_and_tied_loadings_are_standardised_too(syntax):
    fit = umg.fit(umg.from_lavaan(syntax), umg.datasets.load("holzinger"))
    diagram, table = umg.draw(fit, values="standardised", digits=3), fit.standardised()
    for row in table[table.kind == "loading"].itertuples():
        assert text(group(diagram, "dependence", row.name.replace("=~", " -> "))).endswith(f"{row.estimate:.3f}")


def test_groups_are_named_once():
    fit = umg.fit(umg.from_lavaan("f =~ x1 + x2 + x3", group="school"), umg.datasets.load("holzinger"))
    diagram = umg.draw(fit)
    assert text(group(diagram, "key", "key")) == "Values from the top: Grant-White; Pasteur."
    both = [f"{fit.params[f'f=~x2[{school}]']:.2f}" for school in ("Grant-White", "Pasteur")]
    assert text(group(diagram, "dependence", "f -> x2")).split() == both


def test_a_prior_is_a_triangle_over_a_white_circle():
    diagram = umg.draw(umg.with_priors(umg.from_formula("y ~ x"), {"x": "normal(1, 10)"}))
    (edge,) = (each for each in groups(diagram, "dependence") if each.ends[1] == "y~x")
    assert (look(diagram, "y~x"), look(diagram, edge.ends[0])[0]) == (("ellipse", "white", 1), "triangle")
    assert text(group(diagram, "note", edge.ends[0])) == "Normal(1, 10)"


def test_within_parts_fold_away_unless_a_path_starts_at_one():
    factor = umg.draw(umg.from_lavaan("level: 1\nf =~ a + b + c\nlevel: 2\ng =~ a + b + c", cluster="k"))
    assert group(factor, "vertex", "a").shows == ("a", "a_within")
    paths = umg.draw(umg.from_lavaan("level: 1\nb ~ a\na ~ x\nlevel: 2\nb ~ a", cluster="k"))
    assert group(paths, "dependence", "a_within -> b_within")


@pytest.mark.parametrize(
    ("model", "ellipses"),
    [(umg.motifs.factor(40), 1), (umg.from_formula("y ~ " + " + ".join("abcdefghijklmnopqrst")), 2)],
)
def test_long_runs_fold_on_request(model, ellipses):
    whole, folded = umg.draw(model), umg.draw(model, fold=True)
    assert (len(groups(whole, "ellipsis")), len(groups(folded, "ellipsis"))) == (0, ellipses)
    assert len(groups(folded, "vertex")) <= 8
    assert shown(folded) == shown(whole)
    assert whole.collisions() == folded.collisions() == []


def test_themes_and_highlights():
    def colours(diagram):
        return {part.pen.colour for part in diagram.scene.parts if hasattr(part, "pen")}

    assert all(colour[1:3] == colour[3:5] == colour[5:] for colour in colours(umg.draw(SLOPE)))
    assert len({frozenset(colours(umg.draw(SLOPE, theme=name))) for name in ("journal", "slide", "colourblind")}) == 3
    diagram = umg.draw(SLOPE, highlight={"math": "teal", "var(math)": "red"})
    assert group(diagram, "vertex", "math").parts[0].pen.colour == "#008080"
    assert group(diagram, "residual", "math").parts[0].pen.colour == "#ff0000"


def test_ill_formed_graph_is_drawn_with_its_findings():
    model = umg.Model(
        plates=[umg.Plate(name="p", within="q"), umg.Plate(name="q", within="p")],
        vertices=[umg.observed("a", plate="p"), umg.observed("b", plate="p"), umg.observed("b", plate="missing")],
        edges=[umg.dependence("a", "b"), umg.dependence("b", "a", coefficient="typo"), umg.dependence("ghost", "a")],
    )
    diagram = umg.draw(model)
    assert {"a", "b", "b (2)", "typo", "ghost"} <= {each.name for each in groups(diagram, "vertex")}
    assert group(diagram, "vertex", "ghost").parts[0].pen.dashed
    assert group(diagram, "plate", "missing").parts[0].pen.dashed
    assert "W1" in text(group(diagram, "note", "a"))
    listed = text(group(diagram, "findings", "findings"))
    assert all(finding.message in listed for finding in umg.validate(model).findings)
    assert diagram.collisions() == []


def test_empty_graph_and_empty_plate_draw():
    assert groups(umg.draw(umg.Model()), "vertex") == []
    assert len(groups(umg.draw(umg.Model(plates=[umg.Plate(name="p")])), "plate")) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": "errors"}, "carries none"),
        ({"digits": 3}, "no effect"),
        ({"theme": "dark"}, "journal"),
        ({"labels": 3}, "symbols"),
        ({"highlight": "maths"}, "Did you mean 'math'"),
        ({"highlight": {"math": "not a colour"}}, "not a colour"),
        ({"rows": {"math": 1.5}}, "whole number"),
        ({"rows": ["math"]}, "dict"),
        ({"positions": {"math": (0, float("nan"))}}, "pair"),
        ({"positions": {"math": (0, 1e300)}}, "too far"),
        ({"width": 85}, "unit"),
        ({"legend": "yes"}, "True or False"),
        ({"ax": "axes"}, "Axes"),
        ({"lables": "names"}, "Did you mean 'labels'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(umg.ArgumentError, match=message):
        umg.draw(SLOPE, **options)


def test_past_the_limit_is_refused():
    with pytest.raises(umg.LimitError, match="at most 2,500"):
        umg.draw(umg.Model(vertices=[umg.parameter(f"p{k}") for k in range(2501)]))


@pytest.mark.parametrize("labels", ["symbols", "names"])
def test_the_key_says_which_levels_the_estimates_compare(labels):
    women = umg.datasets.load("contraception")
    fit = umg.fit("use ~ urban + livch + age", women, family="bernoulli")
    key = text(group(umg.draw(fit, labels=labels), "key", "key"))
    assert key.count("Y against N") == 2
    assert key.count("each against 0") == 1
    assert "against" not in " ".join(texts(umg.draw(fit, labels=labels, values="none")))


def test_a_product_of_names_has_its_sign():
    diagram = umg.draw(umg.from_lavaan("burnout ~ workload + support + workload:support \n leaving ~ burnout"))
    assert "workload×support" in texts(diagram)
    assert r"\times" in diagram.tikz()


def test_a_categorical_covariate_does_not_lend_its_levels_to_fixed_loadings():
    fit = umg.fit(umg.from_lavaan("visual =~ x1 + x2 + x3 \n visual ~ sex"), umg.datasets.load("holzinger"))
    marker = fit.standardised().set_index("name")["estimate"]["visual=~x1"]
    assert f"{marker:.2f}" in texts(umg.draw(fit, values="standardised"))


def test_the_key_compares_levels_in_their_labels():
    data = umg.datasets.load("sleepstudy").assign(late=lambda frame: 1 + (frame["Days"] > 4))
    data.attrs["value_labels"] = {"late": {1: "early", 2: "late"}}
    assert "late against early" in " ".join(texts(umg.draw(umg.fit("Reaction ~ factor(late) + (1 | Subject)", data))))


def test_a_factor_is_one_vertex_unless_its_column_has_another_use():
    diagram = umg.draw("y ~ factor(dose) * w")
    assert look(diagram, "factor(dose)") == ("rectangle", "shaded", 1)
    assert "dose" in shown(diagram) - {each.name for each in groups(diagram, "vertex")}
    assert look(umg.draw("y ~ factor(day) + (day | g)"), "factor(day)") == ("rectangle", "shaded", 2)


def test_estimates_are_listed_by_their_levels_labels():
    data = umg.datasets.load("sleepstudy").assign(stage=lambda frame: frame["Days"] // 4)
    data.attrs["value_labels"] = {"stage": {0: "early", 1: "middle", 2: "late"}}
    means = data.groupby("stage")["Reaction"].mean()
    expected = {f"middle: {means[1] - means[0]:.2f}", f"late: {means[2] - means[0]:.2f}"}
    assert expected <= texts(umg.draw(umg.fit("Reaction ~ factor(stage)", data)))


def test_a_binary_indicator_shows_one_probability_for_each_class():
    answers = umg.datasets.load("lsat7")
    fit = umg.fit(umg.motifs.lca(list(answers), 2), answers, starts=2)
    chances = fit.class_profiles().drop_duplicates(["class", "outcome"], keep="last").query("outcome == 'Q1'")
    diagram = umg.draw(fit)
    assert text(group(diagram, "stub", "Q1")).split()[1:] == [f"{each:.2f}" for each in chances["estimate"]]
    assert "P(1), class 1; P(1), class 2" in text(group(diagram, "key", "key"))


def test_the_key_names_a_crossing_and_how_to_nest():
    key = text(group(umg.draw("y ~ x + (1 | school) + (1 | class)"), "key", "key"))
    assert "school and class are crossed" in key and "(1 | school/class)" in key
    assert "crossed" not in umg.draw("y ~ x + (1 | school/class)").svg()


def shown_lines(diagram):
    return [re.sub("<[^>]*>", "", line) for line in re.findall("<text.*?</text>", diagram.svg())]


def test_ordered_outcomes_with_free_variances_are_drawn_undivided():
    model = umg.motifs.factor(
        ["a", "b", "c"], ordered=["a", "b", "c"], group="g", group_equal=["loadings", "thresholds"]
    )
    assert any(vertex.name.startswith("scaled") for vertex in model.vertices)
    assert "scaled" not in umg.draw(model).svg() and "scaled" in umg.draw(model, coefficients="diamonds").svg()
    assert {"λ21", "θ2g", "τ2"} <= set(shown_lines(umg.draw(model)))


def test_nesting_is_not_offered_where_each_pair_of_units_has_one_row():
    lines = shown_lines(umg.draw("diameter ~ (1 | plate) + (1 | sample)", umg.datasets.load("penicillin")))
    assert "plate and sample are crossed." in lines and not any("Nesting" in line for line in lines)
    items = umg.promote(umg.motifs.irt(model="1PL", person="id", item="question", response="right"), "d", plate="item")
    assert "person and item are crossed." in (svg := umg.draw(items).svg()) and "Nesting" not in svg


def test_long_labels_wrap_and_a_number_keeps_its_side_of_a_leftward_name():
    data = umg.datasets.load("sleepstudy")
    long = "Strongly agrees that the night before was much too short for a working day"
    data["answer"] = [["0", long, "שלום"][day % 3] for day in data.Days]
    diagram = umg.draw(umg.fit("Reaction ~ answer", data))
    assert max(map(len, shown_lines(diagram))) < 45
    assert ">שלום</tspan>" in diagram.svg()


def test_an_ordered_marker_has_its_standardised_loading():
    data = umg.datasets.load("lsat7")
    fit = umg.fit(umg.motifs.factor(list(data), ordered=list(data)), data)
    loadings = fit.standardised().query("kind == 'loading'").estimate
    assert {f"{each:.3f}" for each in loadings} <= set(shown_lines(umg.draw(fit, values="standardised", digits=3)))


def test_groups_and_thresholds_are_named_by_their_value_labels(tmp_path):
    import pyreadstat

    data = umg.datasets.load("sleepstudy").assign(g=[1.0, 2.0] * 90, level=lambda d: 1.0 + d.Days % 3)
    labels = {"g": {1: "boy", 2: "girl"}, "level": {1: "low", 2: "mid", 3: "high"}}
    pyreadstat.write_sav(data, tmp_path / "d.sav", variable_value_labels=labels)
    data = umg.read_data(tmp_path / "d.sav")
    groups = umg.fit(umg.from_lavaan("Reaction ~ Days", group="g"), data)
    assert "girl: " in umg.draw(groups).svg() and "2 is girl" in umg.equations(groups).text
    ordered = umg.fit("level ~ Reaction", data, family="ordinal")
    assert "mid|high: " in umg.draw(ordered).svg() and "3 is high" in umg.equations(ordered).text
