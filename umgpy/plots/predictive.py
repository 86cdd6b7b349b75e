"""The data beside data sets that the fit simulates, at each level."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from umgpy.arrays import Array
from umgpy.grammar import wording
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.system import Node
from umgpy.likelihood.families import density
from umgpy.plots.displays import PANELS_A_PAGE, Display
from umgpy.plots.fitted import MOST_SIMULATED_ROWS, Fitted
from umgpy.plots.recipes.marks import BLUE, INK, RED, from_zero, label, name_ticks, panels, spaced_ranks, whole_ticks
from umgpy.plots.recipes.statistics import cluster_fits, group_means, group_variances, indicator, ratio, thinned
from umgpy.plots.style import Plot

MOST_BARS = 30
DISPERSED = ("binomial", "poisson", "negative_binomial")


def _key(fitted: Fitted) -> str:
    count = len(next(iter(fitted.simulated.values())))
    fresh = ", with new effects" * bool(fitted.fit.system.latents)
    return (
        f"Black: the data. Blue: the middle 95% of {count} data sets simulated from the fit{fresh}. {fitted.sample[1]}"
    )


def _band(ax: Axes, x: Array, observed: Array, simulated: Array, as_bars: bool = False) -> None:
    low, middle, high = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
    if as_bars:
        ax.bar(x, high - low, 0.6, bottom=low, color=BLUE, alpha=0.3)
        ax.hlines(middle, x - 0.3, x + 0.3, color=BLUE, linewidth=1)
    else:
        ax.fill_between(x, low, high, color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(x, middle, color=BLUE, linewidth=0.8)
    ax.plot(x, observed, "o" if as_bars or len(x) <= 40 else "-", color=INK, markersize=3.5, linewidth=1.4)


def _distribution(ax: Axes, fitted: Fitted, node: Node) -> None:
    y = fitted.sample[0].columns[node.name]
    y, drawn = y[~np.isnan(y)], fitted.simulated[node.name][:, ~np.isnan(y)]
    if not density(node.distribution).is_discrete:
        ends = [*np.quantile(drawn[:20], [0.001, 0.999]), *np.quantile(y, [0.0005, 0.9995])]
        edges = np.linspace(min(ends), max(ends), 121)
        step = edges[1] - edges[0]
        counts = np.array([np.histogram(each, 120, (edges[0], edges[-1]))[0] for each in (y, *drawn)]) / len(y) / step
        # A kernel density estimate from the binned values, with Silverman's bandwidth.
        spread = min(y.std(), np.subtract(*np.quantile(y, [0.75, 0.25])) / 1.34 or np.inf)
        # A rating scale would otherwise show a spike at each of its points.
        gap = np.median(np.diff(distinct)) if 1 < len(distinct := np.unique(y[:1000])) <= 20 else 0
        width = max(0.9 * spread * len(y) ** -0.2, 0.55 * gap, step / 2)
        smooth = ndimage.gaussian_filter1d(counts, width / step, mode="constant")
        _band(ax, edges[:-1] + step / 2, smooth[0], smooth[1:])
        label(ax, fitted.words(node), "Density")
    else:
        starts, names = _count_bins(y) if node.levels is None else (np.arange(len(node.levels)), None)
        places = (np.searchsorted(starts[1:], each, side="right") for each in (y, *drawn))
        shares = np.array([np.bincount(each, minlength=len(starts)) for each in places]) / len(y)
        _band(ax, np.arange(len(starts)), shares[0], shares[1:], as_bars=True)
        name_ticks(ax, names or wording.categories(fitted.fit.graph, node))
        label(ax, fitted.words(node), "Share of rows")
    from_zero(ax)


def _count_bins(y: Array) -> tuple[Array, list[str]]:
    """Where each bin starts, and its name: single counts while they are common, and ranges in the tail."""
    if y.max() + 2 <= MOST_BARS / 2:
        starts = np.arange(y.max() + 2)
    else:
        starts = np.unique([0, *np.quantile(y, [*np.linspace(0, 0.9, 13), 0.95, 0.99], method="lower") + 1])
    names = [f"{a:.0f}" + f"–{b - 1:.0f}" * bool(b - a > 1) for a, b in itertools.pairwise(starts)]
    return starts, [*names, f"{starts[-1]:.0f}+"]


def of_rows(fitted: Fitted) -> Iterator[Display]:
    def paint(nodes: Sequence[Node], figure: Plot) -> str:
        for ax, node in zip(panels(figure, len(nodes)), nodes, strict=True):
            _distribution(ax, fitted, node)
        return _key(fitted)

    if not fitted.has_rows:
        return
    outcomes = fitted.structure.outcomes
    for page, subject, element in fitted.outcome_pages():
        yield Display(
            "predictive_check", subject, f"Predictive check: {fitted.named(page)}", element, partial(paint, page)
        )
    if len(outcomes) > 2 and all(node.levels and node.distribution.family not in PER_CATEGORY for node in outcomes):
        element = f"the {len(outcomes)} items together"
        yield Display(
            "predictive_check", "total score", "Predictive check: total score", element, partial(_total, fitted)
        )


def _total(fitted: Fitted, figure: Plot) -> str:
    (ax,), names = panels(figure), list(fitted.simulated)
    observed = sum(np.nan_to_num(fitted.sample[0].columns[name]) for name in names)
    totals = np.vstack([observed, sum(np.nan_to_num(fitted.simulated[name]) for name in names)]).astype(np.intp)
    shares = np.array([np.bincount(each, minlength=totals.max() + 1) for each in totals]) / totals.shape[1]
    _band(ax, np.arange(shares.shape[1]), shares[0], shares[1:], as_bars=shares.shape[1] <= MOST_BARS)
    whole_ticks(ax.xaxis)
    from_zero(ax)
    label(ax, "Sum of the answered items, each scored from 0", "Share of rows")
    return _key(fitted)


def of_units(fitted: Fitted) -> Iterator[Display]:
    def paint(plate: str, figure: Plot) -> str:
        views = [view for node in fitted.structure.outcomes for view in _unit_statistics(fitted, node, plate)]
        views = views[:PANELS_A_PAGE]
        size = (2.7, 2.7) if len(views) == 3 else None
        for ax, (words, values) in zip(panels(figure, len(views), size=size), views, strict=True):
            ordered = np.sort(values[:, np.isfinite(values).all(axis=0)], axis=1)
            ranks = spaced_ranks(ordered.shape[1], 200)
            _band(ax, ranks + 1, ordered[0, ranks], ordered[1:, ranks])
            whole_ticks(ax.xaxis)
            label(ax, f"{plate}, from the lowest", words)
        return f"Each unit's own statistic, in order. {_key(fitted)}"

    for plate in (each.name for each in fitted.structure.clusters if fitted.has_rows):
        if plate in fitted.fit.system.latents_by_plate or fitted.fit.system.classes:
            title = f"Predictive check: each {plate}"
            yield Display("predictive_check", plate, title, f"the plate {plate}", partial(paint, plate))


def _unit_statistics(fitted: Fitted, node: Node, plate: str) -> Iterator[tuple[str, Array]]:
    """Words, and (1 + data sets, units): the data first."""
    bound, model = fitted.sample[0], fitted.fit.graph
    codes, count = bound.units[plate].codes, bound.units[plate].count
    sets = np.vstack([bound.columns[node.name], fitted.simulated[node.name]])
    words = wording.response_scale(model, node)
    if node.distribution.family in PER_CATEGORY:
        sets = indicator(sets, 1)
    elif node.distribution.family == "binomial":
        sets = ratio(sets, fitted.fit.predictors(bound).slots(node, {}, only=["trials"]).get("trials", np.ones(1)))
    elif len(node.levels or ()) > 2:
        sets = sets + 1

    def each(statistic: Callable[[Array], Array]) -> Array:
        return np.array([statistic(values) for values in sets])

    yield f"Mean of {words}", each(partial(group_means, codes, count))
    if len(fitted.structure.outcomes) > 1:
        return
    if count < bound.n_rows and len(node.levels or ()) != 2 and node.distribution.family not in PER_CATEGORY:
        yield f"SD of {words}", np.sqrt(each(partial(group_variances, codes, count)))
    for varying in fitted.structure.equations[node.name].varying:
        if varying.plate == plate and varying.feature and all(c.vertex in bound.columns for c in varying.feature):
            x = [bound.feature(varying.feature)]
            slopes = np.array([cluster_fits(codes, count, values, x)[:, 1] for values in sets])
            yield f"Slope on {wording.feature(model, varying.feature)}", slopes


def dispersion_statistics(fitted: Fitted, node: Node, count: int = 199) -> dict[str, Array]:
    """Each statistic of the data, followed by its values in data simulated under the same draw of the effects."""
    family, random = density(node.distribution), fitted.chance.stream().spawn(2)[1]
    rows = thinned(fitted.fit.bound.n_rows, MOST_SIMULATED_ROWS)
    eta = fitted.predictors.eta(node, fitted.plausible)[rows]
    slots = {slot: values[rows] for slot, values in fitted.predictors.slots(node, fitted.plausible).items()}
    sets = np.array(
        [fitted.fit.bound.columns[node.name][rows], *(family.sample(eta, slots, random) for _ in range(count))]
    )
    pearson = np.nan_to_num(ratio((sets - family.mean(eta, slots)) ** 2, family.variance(eta, slots)))
    return {"Mean squared Pearson residual": pearson.mean(axis=1), "Share of zeros": (sets == 0).mean(axis=1)}


def overdispersion(fitted: Fitted) -> Iterator[Display]:
    def paint(node: Node, figure: Plot) -> str:
        for ax, (words, values) in zip(panels(figure, 2), dispersion_statistics(fitted, node).items(), strict=True):
            distinct, counts = np.unique(values[1:], return_counts=True)
            if 1 < len(distinct) <= 40:
                ax.bar(distinct, counts, 0.9 * np.diff(distinct).min(), color=BLUE, alpha=0.6)
            else:
                ax.hist(values[1:], bins=20, color=BLUE, alpha=0.6)
            ax.axvline(values[0], color=RED, linewidth=2)
            reached = np.count_nonzero(values[1:] >= values[0])
            label(
                ax, words, "Simulated data sets", f"The data: {values[0]:.3g}\n{reached} of {len(values) - 1} reach it"
            )
        sampled = f" From {MOST_SIMULATED_ROWS:,} rows at random." * (fitted.fit.bound.n_rows > MOST_SIMULATED_ROWS)
        return f"Red: the data. Far to the right means more spread, or more zeros, than the family allows.{sampled}"

    if fitted.has_rows and (node := fitted.outcome) and node.distribution.family in DISPERSED:
        element = f"the {wording.family(node.distribution.family)} distribution of {node.name}"
        yield Display("overdispersion", node.name, f"Dispersion of {fitted.words(node)}", element, partial(paint, node))
