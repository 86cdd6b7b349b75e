"""Residuals at each level, against what they should not depend on and against the normal distribution."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from umgpy.arrays import Array
from umgpy.grammar import wording
from umgpy.grammar.system import Node
from umgpy.likelihood.families import density
from umgpy.plots.displays import PANELS_A_PAGE, Display
from umgpy.plots.fitted import Fitted
from umgpy.plots.recipes.marks import BLUE, GREY, INK, binned_means, dots, jittered, label, panels, remark, scale_for
from umgpy.plots.recipes.statistics import MOST_POINTS, is_factor, numbers, ratio, thinned
from umgpy.plots.rows import Rows
from umgpy.plots.style import Plot

_TINY = 1e-15


class Residuals(NamedTuple):
    """Standard normal, if the model is right."""

    title: str
    values: Array
    against: dict[str, pd.Series]
    """By its words, whatever they should not depend on."""


def row_residuals(fitted: Fitted, node: Node) -> tuple[Array, Array, str]:
    """The residuals, the fitted values, and how they were found."""
    if fitted.outcome and node.is_normal:
        return _normal(fitted, node)
    if fitted.outcome:
        return _quantile(fitted, node)
    if all(each.is_normal for each in fitted.fit.system.nodes):
        return _marginal(fitted, node)
    return _ranked(fitted, node)


def _normal(fitted: Fitted, node: Node) -> tuple[Array, Array, str]:
    bound, (eta, slots) = fitted.fit.bound, fitted.given_effects(node)
    variance = density(node.distribution).variance(eta, slots)
    share = 1 if node.distribution.series else fitted.unabsorbed(node, variance)
    values = ratio(bound.columns[node.name] - eta, np.sqrt(variance * share))
    how = f"Observed − fitted{' (predicted effects included)' * bool(fitted.effects)}, over the SD that it should have"
    if node.distribution.series:
        # (e_t − ρ e_s) / √(1 − ρ²), with ρ = φ^(t − s)
        series = bound.units[str(node.distribution.series)].codes
        order = np.lexsort((slots["time"], series))
        follows, later = np.diff(series[order]) == 0, order[1:]
        rho = slots["autocorrelation"][later] ** np.where(follows, np.diff(slots["time"][order]), 0) * follows
        values[later] = ratio(values[later] - rho * values[order[:-1]], np.sqrt(1 - rho**2))
        how += ", with the serial correlation taken out"
    return values, eta, f"{how}."


def _quantile(fitted: Fitted, node: Node) -> tuple[Array, Array, str]:
    """Φ⁻¹(u), with u uniform between F(y − 1) and F(y)."""
    family, y = density(node.distribution), fitted.fit.bound.columns[node.name]
    eta, slots = fitted.predictors.eta(node, fitted.plausible), fitted.predictors.slots(node, fitted.plausible)
    upper = family.cdf(y, eta, slots)
    lower = np.where(y > 0, family.cdf(np.maximum(y - 1, 0), eta, slots), 0) if family.is_discrete else upper
    chances = lower + (upper - lower) * fitted.chance.stream().spawn(1)[0].random(len(y))
    drawn = ", given one draw of each unit's effects" * bool(fitted.effects)
    how = f"{'Randomised q' if family.is_discrete else 'Q'}uantile residuals{drawn} (seed {fitted.chance.seed})."
    return special.ndtri(np.clip(chances, _TINY, 1 - _TINY)), np.zeros(len(y)) if family.per_category else eta, how


def _marginal(fitted: Fitted, node: Node) -> tuple[Array, Array, str]:
    predictors, system, columns = fitted.predictors, fitted.fit.system, fitted.fit.bound.columns
    given = {each.name: columns[each.name] for each in system.outcomes}
    mean, reach = predictors.eta(node, predictors.through({}, given)), predictors.reach(node, given)
    sources = [each for each in system.nodes if (each.name, 0) in reach]
    plates = dict.fromkeys(each.plate for each in sources)
    variance = sum(predictors.variance(reach, tuple(n for n in sources if n.plate == plate)) for plate in plates)
    how = "Observed − expected from the observed predictors, over the SD that the model implies."
    return ratio(columns[node.name] - mean, np.sqrt(np.maximum(variance, 0))), mean, how


def _ranked(fitted: Fitted, node: Node) -> tuple[Array, Array, str]:
    (bound, sampled), drawn = fitted.sample, fitted.simulated[node.name]
    y, random = bound.columns[node.name], fitted.chance.stream().spawn(1)[0]
    chances = ((drawn < y).sum(axis=0) + random.random(len(y)) * ((drawn == y).sum(axis=0) + 1)) / (len(drawn) + 1)
    how = f"Each value's rank among {len(drawn)} simulated ones, ties broken at random, as a normal score. {sampled}"
    return np.where(np.isnan(y), np.nan, special.ndtri(np.clip(chances, _TINY, 1))), np.zeros(len(y)), how


def of_rows(fitted: Fitted) -> Iterator[Display]:
    if not fitted.has_rows:
        return
    outcomes, rows = fitted.structure.outcomes, Rows(fitted.structure, fitted.fit.bound)
    found = cache(partial(row_residuals, fitted))

    def gather(nodes: Sequence[Node]) -> tuple[list[Residuals], str]:
        gathered = []
        for node in nodes:
            values, fit, how = found(node)
            names = _predictors(fitted, node)[: 5 if len(outcomes) == 1 else 1]
            is_sample = len(values) < rows.bound.n_rows
            kept = np.searchsorted(rows.bound.rows, fitted.sample[0].rows) if is_sample else slice(None)
            against = {rows.variable(name): pd.Series(rows[rows.variable(name)][kept]) for name in names}
            if np.ptp(fit) > 0 and (len(outcomes) == 1 or not against):
                against = {f"Fitted {wording.link_scale(fitted.fit.graph, node)}": pd.Series(fit), **against}
            against = against or {"Row of the data": pd.Series(np.arange(1.0, len(values) + 1))}
            gathered.append(Residuals(fitted.words(node) * (len(outcomes) > 1), values, against))
        return gathered, how

    for page, subject, element in fitted.outcome_pages():
        if own := [node for node in page if len(outcomes) == 1 or _predictors(fitted, node)]:
            paint = partial(_scatters, partial(gather, own))
            yield Display("residuals", subject, f"Residuals of {fitted.named(page)}", element, paint)
        paint = partial(_quantiles, partial(gather, page))
        yield Display("qq", subject, f"Normal quantiles: {fitted.named(page)}", element, paint)


def _predictors(fitted: Fitted, node: Node) -> list[str]:
    names = fitted.structure.predictors(fitted.structure.equations[node.name])
    return [name for name in names if name in fitted.fit.bound.columns]


def of_units(fitted: Fitted) -> Iterator[Display]:
    clusters = [plate.name for plate in fitted.structure.clusters]
    for plate in fitted.effect_plates if fitted.has_rows else ():
        gather = partial(_unit_residuals, fitted, plate)
        element = f"the {'random effects' if plate in clusters else 'latent vertices'} in the plate {plate}"
        if plate in clusters:
            yield Display("residuals", plate, f"Residuals of each {plate}", element, partial(_scatters, gather))
        yield Display("qq", plate, f"Normal quantiles: each {plate}", element, partial(_quantiles, gather))


def _unit_residuals(fitted: Fitted, plate: str) -> tuple[list[Residuals], str]:
    """û / SD(û), where Var(û) = T − Var(u | data): a small unit's effect is shrunken more, and would look too tame."""
    fit, predictors, units = fitted.fit, fitted.predictors, fitted.fit.bound.units[plate]
    nodes, (effects, left) = fit.system.latents_by_plate[plate], fitted.effect_columns(plate)
    groups = np.broadcast_to(predictors.groups, fit.bound.n_rows)[units.first_rows]
    prior = np.diagonal(predictors.covariances(nodes), axis1=-2, axis2=-1)[groups, 0]
    is_known = not fit.system.classes and fit.draws is None
    spread = np.where(prior - left > 1e-9 * prior, prior - left, 0) if is_known else effects.var(axis=0)
    values, sizes = ratio(effects, np.sqrt(spread)), np.bincount(units.codes)
    expected = {} if fit.system.classes else predictors.through({})
    gathered = []
    for node, own in zip(nodes[:PANELS_A_PAGE], values.T, strict=False):
        mean = expected.get(node.name, np.zeros(fit.bound.n_rows))[units.first_rows]
        choices = {"Expected from its predictors": mean, f"Rows in the {plate}": sizes}
        usable = (pair for pair in choices.items() if np.ptp(pair[1]) > 1e-9 * np.abs(pair[1]).max())
        words, against = next(usable, (f"{plate}, in the order of its ids", np.arange(1, units.count + 1)))
        gathered.append(Residuals(fitted.term(node), own, {words: pd.Series(against, dtype=float)}))
    cut = f" The first {PANELS_A_PAGE} of {len(nodes)}." * (len(nodes) > PANELS_A_PAGE)
    return gathered, f"Each predicted effect over {'the SD that it should have' if is_known else 'their SD'}.{cut}"


def _scatters(gather: partial[tuple[list[Residuals], str]], figure: Plot) -> str:
    gathered, how = gather()
    views = [(each, words, column) for each in gathered for words, column in each.against.items()]
    for ax, (each, words, column) in zip(panels(figure, len(views)), views, strict=True):
        seen = np.isfinite(each.values) & column.notna().to_numpy()
        values, column = each.values[seen], column[seen]
        # The thinned dots keep the most extreme residuals, which are the ones to look at.
        extreme = np.argpartition(-np.abs(values), 50)[:50] if len(values) > MOST_POINTS else np.arange(0)
        rows = np.union1d(thinned(len(values), MOST_POINTS - len(extreme)), extreme)
        ax.axhline(0, color=INK, linewidth=0.7)
        dots(ax, jittered(numbers(column)[rows]), values[rows])
        if len(values) >= 40 or (is_factor(column) and len(values)):
            binned_means(ax, column, values)
        _say_if_empty(ax, values)
        scale_for(ax, column)
        label(ax, words, "Standardised residual", each.title)
    binned = " Blue: means ± 2 standard errors." * any(len(each.values) >= 40 for each in gathered)
    count = len(gathered[0].values)
    sampled = f" The dots are the 50 most extreme of {count:,} and a sample of the rest." * (count > MOST_POINTS)
    return how + binned + sampled


def _quantiles(gather: partial[tuple[list[Residuals], str]], figure: Plot) -> str:
    gathered, how = gather()
    size = (5.2, 3.8) if len(gathered) == 1 else None
    for ax, each in zip(panels(figure, len(gathered), size=size), gathered, strict=True):
        values = np.sort(each.values[np.isfinite(each.values)])
        count = len(values)
        # Every point in the tails, and in the middle as many as can be seen.
        places = np.linspace(-6, 6, 2500 if len(gathered) <= 4 else 300)
        ranks = np.unique((special.ndtr(places) * count).astype(int).clip(0, count - 1))[:count]
        normal = special.ndtri((ranks + 0.5) / max(count, 1))
        low, high = (special.ndtri(special.betaincinv(ranks + 1, count - ranks, p)) for p in (0.025, 0.975))
        ax.fill_between(normal, low, high, color=GREY, alpha=0.25, linewidth=0)
        ax.plot(normal, normal, color=INK, linewidth=0.7)
        dots(ax, normal, values[ranks], BLUE, alpha=0.9)
        _say_if_empty(ax, values)
        label(ax, "Normal quantile", "Standardised residual", each.title)
    return f"{how} Grey: where 95% of independent normal values would lie, point by point."


def _say_if_empty(ax: Axes, values: Array) -> None:
    if not len(values):
        remark(ax, "Its variance is estimated at zero, so there is nothing to plot.")
