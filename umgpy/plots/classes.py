"""Latent classes: their profiles and trajectories, how certain they are, and how many there should be."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from umgpy.errors import ArgumentError, LimitError
from umgpy.grammar import wording
from umgpy.grammar.system import Node
from umgpy.plots.displays import PANELS_A_PAGE, Chance, Display, known_names, pages
from umgpy.plots.fitted import Fitted, require_fit
from umgpy.plots.means import axis_of, input_behind, mark_axis
from umgpy.plots.recipes.marks import (
    MARKERS,
    dots,
    estimates_by_level,
    jittered,
    label,
    legend,
    name_ticks,
    panels,
    stroke,
    whole_ticks,
)
from umgpy.plots.structure import Structure
from umgpy.plots.style import Plot, in_one_panel, on_axes, painted
from umgpy.results import classes
from umgpy.results.class_counts import ClassComparison
from umgpy.results.fit import Fit
from umgpy.results.grid import grid_inputs
from umgpy.results.response import by_category

MOST_CLASSES = 16
MOST_OUTCOMES = 60
MOST_THREADS = 120


def class_profiles(fit: Fit, outcomes: Any = None, *, level: float = 0.95, ax: Axes | None = None) -> Figure:
    """Each class's means and probabilities across the outcomes, from `fit.class_profiles`.

    Outcomes on very different scales are shown in standard deviations, and those with several categories as a bar for
    each class. `outcomes` chooses some, in that order.
    """
    nodes = _chosen(require_fit(fit), outcomes)
    if ax is None:
        return painted("Class profiles", partial(_profiles, fit, nodes, level))
    (kind, own), *others = _by_kind(nodes).items()
    if others or kind == "categories":
        raise ArgumentError("ax= holds one panel, and these outcomes need several.", "Choose some with outcomes=.")
    return on_axes(ax, "", partial(_profile_lines, fit, own, fit.class_profiles(level=level)))


def class_trajectories(
    fit: Fit,
    x: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    outcome: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Each class's mean along the predictor `x`, over the data in the colour of their most probable class.

    `x` is by default the predictor whose slope varies, and `at` holds others at one value each. Waves that stand in
    columns of their own have no such predictor, and give the profile across them.
    """
    nodes = _chosen(require_fit(fit), None if outcome is None else [outcome])
    if at is not None and (not isinstance(at, Mapping) or any(np.size(value) != 1 for value in at.values())):
        raise ArgumentError("at= maps each of the other predictors to one value.")
    if x is None and len(nodes) > 1 and not at:
        return class_profiles(fit, level=level, ax=ax)
    if len(nodes) > 1:
        raise ArgumentError("The model has several outcomes.", "Name one with outcome=.")
    if (x := x or _along(fit, nodes[0])) is None:
        raise ArgumentError(f"{nodes[0].name!r} has no predictor to draw the classes along.", "See class_profiles.")
    return on_axes(ax, "Class trajectories", partial(_trajectories, fit, nodes[0], x, at or {}, level, Chance.of(0)))


def class_criteria(comparison: ClassComparison, *, ax: Axes | None = None) -> Figure:
    """The information criteria of `compare_classes`, against the number of classes."""
    if not isinstance(comparison, ClassComparison):
        raise ArgumentError("class_criteria takes the result of compare_classes.")
    return on_axes(ax, "How many classes?", partial(_criteria, comparison.table))


def _criteria(table: pd.DataFrame, ax: Axes) -> str:
    for k, key in enumerate(("bic", "sabic", "aic")):
        style, best = stroke(k), table.loc[table[key].idxmin()]
        ax.plot(table["classes"], table[key], marker=MARKERS[k], markersize=4.5, label=key.upper(), **style)
        ax.plot(best["classes"], best[key], "o", markersize=12, fillstyle="none", **style)
    whole_ticks(ax.xaxis)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    label(ax, "Number of classes", "Information criterion")
    legend(ax, beside=True)
    return "Lower is better, and a ring marks each criterion's lowest value. SABIC is BIC adjusted for the sample size."


def _chosen(fit: Fit, outcomes: Any) -> list[Node]:
    if (count := len(classes.the_class(fit).levels or ())) > MOST_CLASSES:
        raise LimitError(f"{count} classes are too many to tell apart; the limit is {MOST_CLASSES}.")
    nodes = {node.name: node for node in Structure(fit.graph, fit.system).outcomes}
    wanted = list(nodes) if outcomes is None else known_names("outcomes", outcomes, nodes, "an outcome of the model")
    if len(wanted) > MOST_OUTCOMES:
        raise LimitError(f"{len(wanted)} outcomes are too many; the limit is {MOST_OUTCOMES}.", "Use outcomes=.")
    return [nodes[name] for name in wanted]


def _class_words(fit: Fit) -> dict[str, str]:
    sizes = classes.class_sizes(fit)
    return {name: f"{name} ({share:.0%})" for name, share in zip(sizes["class"], sizes["share"], strict=True)}


def _by_kind(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    kinds: dict[str, list[Node]] = {}
    for node in nodes:
        count = len(node.levels or ())
        is_chance = count == 2 or node.distribution.family == "binomial"
        kinds.setdefault("categories" if count > 2 else "chances" if is_chance else "means", []).append(node)
    return kinds


def _profiles(fit: Fit, nodes: Sequence[Node], level: float, figure: Plot) -> str:
    table, kinds = fit.class_profiles(level=level), _by_kind(nodes)
    bars, captions = kinds.pop("categories", []), []
    rows = -(-len(bars) // 3)
    heights = [3.8 if len(kinds) == 1 else 3.0] * len(kinds) + [2.3 * rows] * bool(bars)
    figure.set_size_inches(8.4 if len(bars) > 2 or len(nodes) > 14 else 6.8, sum(heights))
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for part, own in zip(parts, kinds.values(), strict=False):
        captions.append(_profile_lines(fit, own, table, panels(part)[0]))
    for ax, node in zip(panels(parts[-1], len(bars), 3) if bars else (), bars, strict=True):
        _category_bars(fit, node, table[table["outcome"] == node.name], ax)
    captions += ["Each bar divides one class among an outcome's categories."] * bool(bars)
    captions += ["Any predictors are at their means."] * bool(grid_inputs(fit))
    return " ".join(dict.fromkeys(captions))


def _profile_lines(fit: Fit, nodes: Sequence[Node], table: pd.DataFrame, ax: Axes) -> str:
    """Of a binary outcome the table's last row for a class is that of the second level."""
    names, words = [node.name for node in nodes], _class_words(fit)
    is_chance = "chances" in _by_kind(nodes)
    centre, scale = _common_scale(fit, nodes) if not is_chance else (0, None)
    table = table.drop_duplicates(["class", "outcome"], keep="last").set_index(["class", "outcome"])
    for k, name in enumerate(words):
        own = table.loc[[(name, each) for each in names], ["estimate", "low", "high"]].to_numpy().T
        estimates_by_level(ax, own if scale is None else (own - centre) / scale, k, len(words), words[name])
    events = {wording.categories(fit.graph, node)[-1:] for node in nodes}
    ticks = [wording.outcome(fit.graph, node) for node in nodes]
    if is_chance:
        ax.set_ylim(-0.02, 1.02)
        if len(events) > 1:
            ticks = [
                " = ".join((tick, *wording.categories(fit.graph, n)[-1:])) for tick, n in zip(ticks, nodes, strict=True)
            ]
    name_ticks(ax, ticks, MOST_OUTCOMES)
    event = "".join(f" of “{each}”" for each in next(iter(events))) if len(events) == 1 else ""
    label(
        ax,
        "",
        f"Probability{event}" if is_chance else "Mean" if scale is None else "Mean, in SDs from the overall mean",
    )
    legend(ax, "Class (share)", beside=True)
    return "One line for each class, with confidence intervals."


def _common_scale(fit: Fit, nodes: Sequence[Node]) -> tuple[Any, Any]:
    """Each outcome's mean and SD, if the outcomes could not share an axis as they are."""
    if not fit.basis.has_rows:
        return 0, None
    columns = np.array([fit.bound.columns[node.name] for node in nodes])
    means, sds = np.nanmean(columns, axis=1), np.nanstd(columns, axis=1)
    return (means, sds) if sds.max() > 4 * sds.min() or np.ptp(means) > 12 * sds.max() else (0, None)


def _category_bars(fit: Fit, node: Node, table: pd.DataFrame, ax: Axes) -> None:
    categories, names = wording.categories(fit.graph, node), list(_class_words(fit))
    shares = table["estimate"].to_numpy().reshape(len(names), len(categories))
    is_ordered = node.distribution.family not in ("categorical", "multinomial") or len(categories) > 7
    is_ordered |= all(level.lstrip("-").isdigit() for level in node.levels or ())
    for k, (words, own, below) in enumerate(zip(categories, shares.T, (shares.cumsum(axis=1) - shares).T, strict=True)):
        colour = stroke(k, len(categories), is_ordered)["color"]
        bars = ax.bar(np.arange(len(names)), own, bottom=below, color=colour, edgecolor="white", linewidth=0.5)
        bars[0].set_label(words)
    ax.set_ylim(0, 1)
    name_ticks(ax, names)
    label(ax, "Class", "Probability", wording.outcome(fit.graph, node))
    legend(ax, beside=True)


def _along(fit: Fit, node: Node) -> str | None:
    structure = Structure(fit.graph, fit.system)
    equation = structure.equations[node.name]
    names = [structure.along(equation, classes.the_class(fit).plate), *structure.predictors(equation)]
    return next(filter(None, (input_behind(fit, name) for name in names if name)), None)


def _trajectories(fit: Fit, node: Node, x: str, at: Mapping[str, Any], level: float, chance: Chance, ax: Axes) -> str:
    values, places = axis_of(fit, x)
    table, words = fit.class_profiles([x], {**at, x: values}, level=level), _class_words(fit)
    table = table[table["outcome"] == node.name]
    last = len(node.levels or "12") - 1
    for k, name in enumerate(words):
        own, style = table[table["class"] == name].tail(len(values)), stroke(k)
        ax.fill_between(places, own["low"], own["high"], color=style["color"], alpha=0.18, linewidth=0, zorder=3)
        marker = MARKERS[k % len(MARKERS)] if grid_inputs(fit)[x].levels else ""
        ax.plot(places, own["estimate"], linewidth=2.4, marker=marker, label=words[name], zorder=4, **style)
    y = (
        f"P({wording.outcome(fit.graph, node)} = {wording.categories(fit.graph, node)[last]})"
        if by_category(node)
        else wording.response_scale(fit.graph, node)
    )
    label(ax, mark_axis(ax, fit, x), y)
    legend(ax, "Class (share)", beside=True)
    caption = f"Thick: each class's mean, with its {100 * level:g}% interval."
    shows_data = fit.basis.has_rows and not node.levels and node.distribution.family != "binomial"
    return f"{caption} {_rows_behind(fit, node, x, chance, ax)}" if shows_data and x in fit.bound.columns else caption


def _rows_behind(fit: Fit, node: Node, x: str, chance: Chance, ax: Axes) -> str:
    bound, plate, modal = fit.bound, classes.the_class(fit).plate, classes.posterior_of(fit).argmax(axis=1)
    codes, places, y = bound.units[plate].codes, bound.columns[x], bound.columns[node.name]
    order = np.lexsort((places, codes))
    is_series = (np.diff(places[order])[np.diff(codes[order]) == 0] > 0).all() and len(modal) < bound.n_rows
    if not is_series:
        for k in np.unique(modal):
            dots(ax, jittered(places)[modal[codes] == k], y[modal[codes] == k], stroke(k)["color"])
        return "Dots: the rows, in the colour of their most probable class."
    rows, random, count = np.split(order, np.cumsum(np.bincount(codes))[:-1]), chance.stream(), modal.max() + 1
    shown = [
        unit for k in range(count) for unit in random.permutation(np.flatnonzero(modal == k))[: MOST_THREADS // count]
    ]
    for unit in shown:
        ax.plot(places[rows[unit]], y[rows[unit]], color=stroke(modal[unit])["color"], linewidth=0.7, alpha=0.3)
    sample = f"{len(shown)} of the {len(modal):,}" if len(shown) < len(modal) else "the"
    return f"Thin: {sample} units of {plate}, in the colour of their most probable class."


def _certainty(fit: Fit, figure: Plot) -> str:
    probabilities, words = classes.posterior_of(fit), _class_words(fit)
    modal, edges = probabilities.argmax(axis=1), np.linspace(1 / len(words), 1, 21).tolist()
    for k, (ax, name) in enumerate(zip(panels(figure, len(words), 4), words.values(), strict=True)):
        ax.hist(probabilities[modal == k, k].clip(max=1), edges, color=stroke(k)["color"])
        whole_ticks(ax.yaxis)
        label(ax, "Probability of this class", "Units", f"Class {name}")
    return "The units assigned to each class. Where the classes are well apart, nearly all of them lie close to 1."


def class_displays(fitted: Fitted) -> Iterator[Display]:
    fit = fitted.fit
    if not fit.system.classes or len(fit.parameters.classes) > MOST_CLASSES:
        return
    nodes, element = fitted.structure.outcomes, f"the latent classes of {fit.system.classes[0].plate}"
    if len(nodes) == 1 and (x := _along(fit, nodes[0])):
        paint = partial(_trajectories, fit, nodes[0], x, {}, 0.95, fitted.chance)
        yield Display("class_trajectories", "", "Class trajectories", element, in_one_panel(paint))
    else:
        for page, subject in pages(nodes, PANELS_A_PAGE if "categories" in _by_kind(nodes) else MOST_OUTCOMES):
            yield Display("class_profiles", subject, "Class profiles", element, partial(_profiles, fit, page, 0.95))
    if fitted.has_rows or fit.graph.plate_by_name[fit.system.classes[0].plate].column:
        yield Display("class_certainty", "", "How certain the classes are", element, partial(_certainty, fit))
