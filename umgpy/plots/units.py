"""The units of a plate after a fit: their league table and their shrinkage."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from umgpy.arrays import Array
from umgpy.errors import ArgumentError, UnsupportedError, closest, require_choice
from umgpy.grammar import wording
from umgpy.plots.displays import Chance, Display
from umgpy.plots.fitted import Fitted, require_fit
from umgpy.plots.recipes.marks import (
    BLUE,
    GREY,
    INK,
    RED,
    dots,
    label,
    legend,
    name_ticks,
    panels,
    remark,
    spaced_ranks,
    threads,
    whole_ticks,
)
from umgpy.plots.recipes.statistics import cluster_fits
from umgpy.plots.style import Plot, in_one_panel, on_axes
from umgpy.results import variance
from umgpy.results.effects import latent_plate
from umgpy.results.fit import Fit

MOST_BARS = 300
MOST_LINES = 100
MOST_PANELS = 6
_READINGS = {
    True: "Shrunken effects in red differ from the average.",
    False: "A unit's own parameter is not shrunken; the dashed line is their mean.",
}


class League(NamedTuple):
    table: pd.DataFrame
    """A row for each unit: its ids, then estimate, low and high."""
    words: str
    is_random: bool = True


def caterpillar(
    fit: Fit,
    plate: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    term: str | None = None,
    intervals: str = "ordinary",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """The league table of `fit.ranks` as a plot: each unit's shrunken effect with its interval, in order.

    An "ordinary" interval compares a unit with the average, and "goldstein-healy" intervals compare two units.
    `term` plots one column of `fit.effects` instead, such as a slope or a factor.
    """
    fitted = Fitted(require_fit(fit), Chance(0))
    name = _plate_of_units(fitted, plate)
    ordinary = require_choice("intervals", intervals, ("ordinary", "goldstein-healy")) == "ordinary"
    if term is None and variance.applies(fit) and name in fit.system.latents_by_plate:
        league = League(fit.ranks(name, at, intervals=intervals, level=level), _effect_words(fit, name, at))
    elif at is not None or not ordinary:
        raise ArgumentError("at= and intervals= belong to the ranks of random effects, and not to a single term.")
    else:
        leagues = _leagues(fitted, name, level)
        term = next(iter(leagues)) if term is None and len(leagues) == 1 else term
        if not isinstance(term, str) or term not in leagues:
            hint = closest(str(term), leagues)
            raise ArgumentError(f"Name one of the effects in the plate {name!r} with term=.", hint)
        league = leagues[term]

    def paint(ax: Axes) -> str:
        cut = _league(ax, fit, league, name, ordinary)
        if ordinary:
            return f"{100 * level:g}% intervals. {_READINGS[league.is_random]} {cut}"
        return f"Goldstein–Healy intervals: two units differ at {100 - 100 * level:.3g}% if theirs do not meet. {cut}"

    return on_axes(ax, f"The units of {name} in order", paint)


def _plate_of_units(fitted: Fitted, plate: str | None) -> str:
    """The plate meant, whose units have random effects or parameters of their own."""
    own = list(fitted.own_terms)
    if plate is None and len(own) == 1 and not fitted.fit.system.latents:
        return own[0]
    name = None if plate is None else fitted.fit.graph.plate(plate).name
    return name if name and name in own else latent_plate(fitted.fit, plate)


def _leagues(fitted: Fitted, plate: str, level: float = 0.95) -> dict[str, League]:
    """By the terms of `fit.effects`."""
    nodes = {node.label: node for node in fitted.fit.system.latents_by_plate.get(plate, ())}
    return {
        str(term): League(own, fitted.term(nodes[str(term)])) if term in nodes else League(own, str(term), False)
        for term, own in fitted.fit.effects(plate, level=level).groupby("term", sort=False)
    }


def _effect_words(fit: Fit, plate: str, at: Mapping[str, Any] | None) -> str:
    (node,) = fit.system.outcomes
    where = ", ".join(f"{wording.variable(fit.graph, name)} = {np.ravel(v)[0]}" for name, v in (at or {}).items())
    varying = Fitted(fit, Chance(0)).structure.equations[node.name].varying
    where = where or "the mean of its predictors" * any(each.feature and each.plate == plate for each in varying)
    return f"Departure in {wording.link_scale(fit.graph, node)}" + f", at {where}" * bool(where)


def _league(ax: Axes, fit: Fit, league: League, plate: str, ordinary: bool = True) -> str:
    table, words = league.table.sort_values("estimate", kind="stable"), league.words
    id_columns = len(fit.basis.ids(plate).columns) if league.is_random else list(table).index("term")
    ranks = spaced_ranks(len(table), MOST_BARS)
    estimate, low, high = table[["estimate", "low", "high"]].to_numpy()[ranks].T
    apart = ((low > 0) | (high < 0)) & ordinary & league.is_random
    places = ranks if len(table) <= 40 else len(table) - ranks
    centre, dashes = (0, "-") if league.is_random else (table["estimate"].mean(), "--")
    ax.axhline(centre, color=INK, linewidth=0.7, linestyle=dashes)
    for own, colour in ((~apart, BLUE), (apart, RED)):
        ax.vlines(
            places[own], low[own], high[own], color=colour, linewidth=np.interp(len(ranks), [30, 300], [1.1, 0.35])
        )
        ax.plot(places[own], estimate[own], "o", color=colour, markersize=np.interp(len(ranks), [30, 300], [4, 1.5]))
    if len(table) <= 40:
        name_ticks(ax, wording.unit_names(fit.graph, table.iloc[:, :id_columns]), 40)
    else:
        ax.invert_xaxis()
    label(ax, plate if len(table) <= 40 else f"Rank of {plate}, from the highest", words)
    return f"{len(ranks)} of the {len(table):,} are drawn, evenly spaced in rank." * (len(ranks) < len(table))


def caterpillars(fitted: Fitted) -> Iterator[Display]:
    def paint(plate: str, figure: Plot) -> str:
        leagues = list(_leagues(fitted, plate).values())
        shown = leagues[:MOST_PANELS]
        axes = panels(
            figure, len(shown), 1 + (len(shown) > 3), (6.4 if len(shown) < 4 else 3.9, 3.4 - (len(shown) > 1))
        )
        for ax, league in zip(axes, shown, strict=True):
            cut = _league(ax, fitted.fit, league, plate)
        more = f" The first {len(shown)} of {len(leagues)} effects." * (len(shown) < len(leagues))
        return f"95% intervals. {' '.join(dict.fromkeys(_READINGS[each.is_random] for each in shown))} {cut}{more}"

    for plate, element in differing(fitted).items():
        if not (fitted.has_rows or fitted.fit.graph.plate(plate).column):
            continue  # a saved fit keeps no effects of the data's rows
        title = f"Each {plate}'s " + ("own parameters" if plate in fitted.own_terms else "departure from the average")
        yield Display("caterpillar", plate, title, element, partial(paint, plate))


def differing(fitted: Fitted) -> dict[str, str]:
    """The plates whose units differ in a coefficient, each with the words for what makes them."""
    kinds = dict.fromkeys(fitted.own_terms, "parameters") | dict.fromkeys(fitted.effect_plates, "random effects")
    return {p.name: f"the {kinds[p.name]} in the plate {p.name}" for p in fitted.structure.clusters if p.name in kinds}


def shrinkage(fit: Fit, plate: str | None = None, *, rng: Any = None, ax: Axes | None = None) -> Figure:
    """Each unit's own estimates, joined to the model's predictions for it.

    With two or more random effects the first two are the axes; with one, the pull is set against the unit's size.
    `rng` seeds the sample that is drawn where the units are many.
    """
    name, fitted = latent_plate(require_fit(fit), plate), Fitted(fit, Chance.of(rng))
    if not variance.applies(fit):
        raise UnsupportedError("Shrinkage needs one outcome with one linear predictor, and no classes.")
    return on_axes(ax, f"Shrinkage of each {name}", partial(_shrinkage, fitted, name))


def own_and_predicted(fitted: Fitted, plate: str) -> tuple[Array, Array]:
    """(units, effects) twice: each unit's coefficients from its own rows, and as the model predicts them.

    The first are weighted least squares on Zû + score/weight, with the inner plates' effects left in: exact for a
    normal outcome, and one scoring step from the prediction for any other.
    """
    fit, predictors, (node,) = fitted.fit, fitted.predictors, fitted.fit.system.outcomes
    nodes, units, reach = fit.system.latents_by_plate[plate], fit.bound.units[plate], predictors.reach(node)
    score, weights = fitted.working(node)
    inside = [each.name for each in fit.system.latents if plate in each.plates and each.name in fitted.effects]
    response = score / weights + sum(reach.get((name, 0), 0) * fitted.effects[name] for name in inside)
    z = predictors.loadings(reach, nodes).T
    constant = next((k for k, column in enumerate(z) if (column == 1).all()), None)
    others = [k for k in range(len(z)) if k != constant]
    found = cluster_fits(units.codes, units.count, response, list(z[others]), weights, constant is not None)
    own = found[:, np.argsort(others if constant is None else [constant, *others])]
    known = predictors.through(fitted.effects)
    predicted = np.column_stack([known[each.name][units.first_rows] for each in nodes])
    return own + predicted - fitted.effect_columns(plate)[0], predicted


def _shrinkage(fitted: Fitted, plate: str, ax: Axes) -> str:
    (own, predicted), units = own_and_predicted(fitted, plate), fitted.fit.bound.units[plate]
    names = [fitted.term(node) for node in fitted.fit.system.latents_by_plate[plate]]
    centre = predicted - fitted.effect_columns(plate)[0]
    if not np.allclose(centre, centre[0], rtol=1e-9, atol=0):
        own, predicted, centre = own - centre, predicted - centre, 0 * centre
        names = [f"{name}, less what is expected of it" for name in names]
    able = np.flatnonzero(np.isfinite(own).all(axis=1))
    positions, sampled = fitted.chance.sample(len(able), MOST_LINES, f"units of {plate}")
    shown, sizes = able[positions], np.bincount(units.codes)
    if len(names) > 1:
        start, end, words = own[shown, :2], predicted[shown, :2], names[:2]
    else:
        order = f"size ({sizes.min():,} to {sizes.max():,} rows)" if np.ptp(sizes) else "its own estimate"
        across = np.argsort(np.lexsort((own[shown, 0], sizes[shown]))) + (len(shown) > 40)
        words = [f"{plate}, in order of {order}", names[0]]
        start, end = (np.column_stack([across, each[shown, 0]]) for each in (own, predicted))
        if 0 < len(shown) <= 40:
            name_ticks(ax, wording.unit_names(fitted.fit.graph, units.ids.iloc[shown[np.argsort(across)]]), 40)
        else:
            whole_ticks(ax.xaxis)
    joined = np.stack([start, end], axis=1)
    threads(ax, joined[..., 0], joined[..., 1], GREY, alpha=0.8, linewidth=0.7)
    ax.plot(*start.T, "o", color=INK, markerfacecolor="white", markersize=4, markeredgewidth=0.7, label="Own rows only")
    dots(ax, end[:, 0], end[:, 1], BLUE, markersize=4, alpha=1, label="Predicted")
    if len(names) > 1:
        ax.plot(*centre[0, :2], "+", color=RED, markersize=13, markeredgewidth=2, label="Population")
    else:
        ax.axhline(centre[0, 0], color=RED, linestyle="--", linewidth=1, label="Population")
    if not len(able):
        remark(ax, f"No {plate} has rows that determine its own coefficients.")
    label(ax, *words)
    legend(ax)
    stepped = (
        "" if fitted.fit.system.outcomes[0].is_normal else " Own estimates are one scoring step, on the link's scale."
    )
    lost = f" Left out for too few rows: {units.count - len(able):,}." * (len(able) < units.count)
    return f"The less a unit's rows can say, the further it is pulled.{stepped}{lost} {sampled}"


def shrinkages(fitted: Fitted) -> Iterator[Display]:
    for plate, element in differing(fitted).items() if fitted.has_rows and variance.applies(fitted.fit) else ():
        if plate in fitted.effect_plates:
            paint = in_one_panel(partial(_shrinkage, fitted, plate))
            yield Display("shrinkage", plate, f"Shrinkage of each {plate}", element, paint)
