"""Item response results: both parameterisations, person scores, and response and information curves.

An item is an outcome with ordered categories that latent vertices point at, whichever front end built the graph.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.errors import ArgumentError, UnsupportedError, closest, require_choice
from umgpy.grammar import wording
from umgpy.grammar.arguments import one_name
from umgpy.grammar.families import PER_CATEGORY, Slot
from umgpy.grammar.system import Node, System
from umgpy.likelihood.families import Density, density, slot_widths
from umgpy.results.effects import with_units
from umgpy.results.grid import reference_grid
from umgpy.results.standard_errors import combination, critical, describe_draws

if TYPE_CHECKING:
    from umgpy.results.fit import Fit

FORMS = ("slope-intercept", "difficulty")
_POINTS, _REACH = 81, 4.0


class Item(NamedTuple):
    """η = intercept + Σ slope × trait. Each number may have further axes."""

    node: Node
    slopes: dict[str, Array]
    intercept: Array
    slots: dict[Slot, Array]

    @property
    def density(self) -> Density:
        return density(self.node.distribution)

    @property
    def intercepts(self) -> Array:
        """d for each category but the first."""
        family, thresholds = self.node.distribution.family, self.slots.get("thresholds")
        if thresholds is None:
            return self.intercept[None]
        if family == "partial_credit":
            return thresholds + np.multiply.outer(np.arange(1, len(thresholds) + 1), self.intercept)
        return self.intercept + (thresholds if family == "graded" else -thresholds)


def item_nodes(system: System) -> list[Node]:
    def is_measure(node: Node) -> bool:
        return any(
            term.source and not term.feature and not system.node[term.source].observed
            for term in system.terms_of(node.name)
        )

    ordered = (node for node in system.outcomes if node.levels and node.distribution.family not in PER_CATEGORY)
    return [node for node in ordered if is_measure(node)] if len(system.outcomes) > 1 else []


def applies(fit: "Fit") -> bool:
    return bool(item_nodes(fit.system))


def item_parameters(fit: "Fit", form: str = "slope-intercept", *, level: float = 0.95) -> pd.DataFrame:
    """Each item's parameters with their errors, one row for each.

    "slope-intercept" gives a `slope` for each trait and an `intercept` for each category but the first: a θ + d.
    "difficulty" gives the `discrimination` and each `difficulty`: a (θ − b), by the delta method. For an item on
    several traits those are ‖a‖ and −d/‖a‖, and under partial credit b is the step between neighbouring categories.
    A sampled fit gives posterior means, SDs and intervals.
    """
    describe = _slope_intercept if require_choice("form", form, FORMS) == FORMS[0] else _difficulty
    # Column 0 holds the estimates, and the others a step up and down in each of them.
    steps = np.diag(1e-6 * (1 + np.abs(fit.values)))
    stepped = fit.values[:, None] + np.hstack([0 * steps[:, :1], steps, -steps])
    whole = fit.parameters.complete(stepped if fit.draws is None else fit.draws)
    labels, numbers = [], []
    for copy, positions in _copies(fit):
        for item in _items(fit, whole[positions]):
            guessing = [("guessing", None, None, item.slots["guessing"])] if "guessing" in item.slots else []
            with np.errstate(divide="ignore", invalid="ignore"):
                for parameter, trait, category, values in (*describe(item), *guessing):
                    labels.append(
                        copy | {"item": item.node.name, "parameter": parameter, "trait": trait, "category": category}
                    )
                    numbers.append(values)
    table = np.array(numbers)
    if fit.draws is None:
        up, down = np.split(np.nan_to_num(table[:, 1:]), 2, axis=1)
        found = combination(fit, table[:, 0], (up - down) / (2 * steps.diagonal()), level)
    else:
        found = describe_draws(table, level)
    rows = pd.DataFrame(labels).assign(**{name: found[name] for name in ("estimate", "se", "low", "high")})
    words = rows["item"].map({node.name: wording.outcome(fit.graph, node) for node in fit.system.outcomes})
    return rows if (words == rows["item"]).all() else rows.assign(item_label=words)


def _slope_intercept(item: Item) -> Iterator[tuple[str, str | None, str | None, Array]]:
    yield from (("slope", trait, None, slope) for trait, slope in item.slopes.items())
    yield from (("intercept", None, *pair) for pair in zip((item.node.levels or ())[1:], item.intercepts, strict=True))


def _difficulty(item: Item) -> Iterator[tuple[str, str | None, str | None, Array]]:
    (trait, slope), *others = item.slopes.items()
    size = np.sqrt(sum(each**2 for each in item.slopes.values())) if others else slope
    yield "discrimination", None if others else trait, None, size
    steps = item.intercepts
    if item.node.distribution.family == "partial_credit":
        steps = np.diff(steps, axis=0, prepend=0)
    yield from (("difficulty", None, *pair) for pair in zip((item.node.levels or ())[1:], -steps / size, strict=True))


def person_scores(fit: "Fit", *, level: float = 0.95) -> pd.DataFrame:
    """Each person's expected trait given their answers and covariates (EAP), one row for each person and trait.

    `se` is its posterior standard deviation, with any cluster's effects taken as known, and the parameters too unless
    the fit was sampled. Under Laplace's approximation, as with random items, the estimate is the posterior mode.
    """
    crossed = _traits_of_random_items(fit.system)
    traits = [node.name for node in crossed] or _traits(fit)
    if fit.system.classes:
        raise UnsupportedError("With latent classes a person's trait has no single prior.", "See effects().")
    plate, bound = (crossed or _require_items(fit))[0].plate, fit.bound
    rows, effects, predictors = bound.units[plate].first_rows, fit.basis.effects, fit.predictors(bound)
    residuals = {
        node: found.mean[bound.units[name].codes, k]
        for name, found in effects.items()
        for k, node in enumerate(found.nodes)
    }
    known = predictors.through(residuals, {node.name: bound.columns[node.name] for node in fit.system.outcomes})
    tables = []
    for trait in traits:
        node, units = fit.system.node[trait], bound.units[fit.system.node[trait].plate]
        z = predictors.loadings(predictors.reach(node), fit.system.latents_by_plate[node.plate])[rows]
        se = np.sqrt(np.maximum(np.einsum("ra,rab,rb->r", z, effects[node.plate].covariance[units.codes[rows]], z), 0))
        estimate, margin = known[trait][rows], critical(level) * se
        columns = {"trait": trait, "estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin}
        tables.append(with_units(fit.graph, fit.basis.ids(plate), columns))
    return pd.concat(tables, ignore_index=True)


def item_curves(fit: "Fit", at: Sequence[float] | None = None, *, trait: str | None = None) -> pd.DataFrame:
    """The `probability` of each item's every category along each trait, or the one named.

    `at` lists the values of the trait, by default its mean ± 4 SD. The other traits stand at their means, and any
    covariate that acts on an item directly at zero.
    """
    tables = []
    for labels, item, _, eta in _along_traits(fit, at, trait):
        pairs = zip(item.node.levels or (), item.density.probabilities(eta, item.slots), strict=True)
        tables += [pd.DataFrame(labels | {"category": category, "probability": own}) for category, own in pairs]
    return pd.concat(tables, ignore_index=True)


def item_information(fit: "Fit", at: Sequence[float] | None = None, *, trait: str | None = None) -> pd.DataFrame:
    """Each item's Fisher `information` about each trait, and its `expected_score` from 0. See `item_curves`."""
    tables = []
    for labels, item, slope, eta in _along_traits(fit, at, trait):
        # I = a² Σ_k P_k (∂ log P_k / ∂η)²
        every = np.arange(len(item.node.levels or ()), dtype=float)[:, None]
        logs, scores = item.density.derivatives(every, eta[None], item.slots, 1)
        information = slope**2 * (np.exp(logs) * scores**2).sum(axis=0)
        tables.append(
            pd.DataFrame(labels | {"information": information, "expected_score": item.density.mean(eta, item.slots)})
        )
    return pd.concat(tables, ignore_index=True)


def total_information(fit: "Fit", at: Sequence[float] | None = None, *, trait: str | None = None) -> pd.DataFrame:
    """The whole test's `information` about each trait, with the `se` of measurement 1/√information and the
    `expected_score` on that trait's items. See `item_curves`."""
    items = item_information(fit, at, trait=trait)
    keys = [name for name in items if name not in ("item", "information", "expected_score")]
    total = items.drop_duplicates([*keys, "item"]).groupby(keys, sort=False)[["information", "expected_score"]].sum()
    return total.assign(se=total["information"] ** -0.5).reset_index()


def _along_traits(fit: "Fit", at: Any, trait: str | None) -> Iterator[tuple[dict[str, Any], Item, Array, Array]]:
    """For each trait and each of its items: the labels, the item, its slope on the trait, and its η."""
    traits = _traits(fit)
    if trait is not None and one_name("trait", trait) not in traits:
        raise ArgumentError(f"No item measures {trait!r}.", closest(trait, traits))
    centres, spreads = _typical(fit, traits)
    whole = fit.parameters.complete(fit.values)
    for name in traits if trait is None else [trait]:
        theta = centres[name] + spreads[name] * np.linspace(-_REACH, _REACH, _POINTS) if at is None else _numbers(at)
        for copy, positions in _copies(fit):
            for item in (each for each in _items(fit, whole[positions]) if name in each.slopes):
                eta = item.intercept + sum(
                    a * (theta if own == name else centres[own]) for own, a in item.slopes.items()
                )
                yield copy | {"trait": name, "theta": theta, "item": item.node.name}, item, item.slopes[name], eta


def _typical(fit: "Fit", traits: Sequence[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Each trait's mean and SD, over the rows if the fit has them and else at typical covariates."""
    predictors = fit.predictors(fit.bound if fit.basis.has_rows else reference_grid(fit, (), {}).bound)
    predictors = predictors.in_class(0) if fit.system.classes else predictors
    known, spreads = predictors.through({}), {}
    for name in traits:
        reach = predictors.reach(fit.system.node[name])
        residual = sum(predictors.variance(reach, nodes).mean() for nodes in fit.system.latents_by_plate.values())
        spreads[name] = float(np.sqrt(residual + known[name].var())) or 1.0
    return {name: float(known[name].mean()) for name in traits}, spreads


def _numbers(at: Any) -> Array:
    values = np.atleast_1d(pd.to_numeric(np.asarray(at, dtype=object).ravel(), errors="coerce")).astype(float)
    if not len(values) or not np.isfinite(values).all():
        raise ArgumentError("at= lists values of the trait, as in [-2, 0, 2].")
    return values


def _traits_of_random_items(system: System) -> list[Node]:
    """Where one outcome holds the answers to all items, the traits are the latent nodes with estimated slopes."""
    (outcome, *others), terms = system.outcomes, system.terms_of(system.outcomes[0].name)
    sources = {term.source for term in terms if isinstance(term.coefficient, str)}
    return [node for node in system.latents if node.name in sources] if outcome.levels and not others else []


def _require_items(fit: "Fit") -> list[Node]:
    if _traits_of_random_items(fit.system):
        raise UnsupportedError(
            "The items of this model are a random sample, so they have effects and no parameters of their own.",
            "See fit.effects(plate) for the items' plate, and fit.person_scores().",
        )
    if not (nodes := item_nodes(fit.system)):
        raise UnsupportedError(
            "The model has no items: binary or ordered outcomes that measure a latent vertex.",
            "See motifs.irt, or from_lavaan(ordered=).",
        )
    return nodes


def _traits(fit: "Fit") -> list[str]:
    sources = {
        term.source for node in _require_items(fit) for term in fit.system.terms_of(node.name) if not term.feature
    }
    return [node.name for node in fit.system.latents if node.name in sources]


def _copies(fit: "Fit") -> Iterator[tuple[dict[str, Any], Array]]:
    """The labels of each group and latent class, and where its cells stand among all values."""
    parameters = fit.parameters
    groups = next(iter(parameters.units.values()), ())
    for unit, k in parameters.copies():
        labels = {"group": groups[unit]} if groups else {}
        yield labels | ({"class": parameters.classes[k]} if parameters.classes else {}), parameters.positions(unit, k)


def _items(fit: "Fit", cells: Array) -> Iterator[Item]:
    system = fit.system

    def total(node: Node, slot: Slot, source: str | None = None, category: int = 0) -> Array:
        terms = (
            t for t in system.terms_of(node.name, slot) if (t.source, t.feature, t.category) == (source, (), category)
        )
        parts = (
            cells[system.position[t.coefficient]] if isinstance(t.coefficient, str) else t.coefficient for t in terms
        )
        return np.zeros(cells.shape[1:]) + sum(parts)

    traits = _traits(fit)
    for node in _require_items(fit):
        sources = {term.source for term in system.terms_of(node.name) if not term.feature}
        slots: dict[Slot, Array] = {
            slot: np.array([total(node, slot, None, k) for k in range(width)]) if width else total(node, slot)
            for slot, width in slot_widths(system, node).items()
            if slot != "weight"
        }
        slopes = {trait: total(node, "mean", trait) for trait in traits if trait in sources}
        yield Item(node, slopes, total(node, "mean"), slots)
