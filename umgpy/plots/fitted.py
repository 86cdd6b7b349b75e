"""What several diagnostics need of one fit, worked out once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from umgpy.arrays import Array
from umgpy.data.bound import Bound
from umgpy.errors import ArgumentError
from umgpy.grammar import wording
from umgpy.grammar.families import Slot
from umgpy.grammar.system import Feature, Node
from umgpy.likelihood.families import density
from umgpy.plots.conditional import Block, joint_draw
from umgpy.plots.displays import Chance, pages
from umgpy.plots.structure import Structure
from umgpy.results.fit import Fit
from umgpy.results.predictors import Predictors
from umgpy.results.simulation import simulated_rows

MOST_SIMULATED_ROWS = 20_000
MOST_SIMULATED_VALUES = 4_000_000


def require_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise ArgumentError(f"A fit is needed, not {type(fit).__name__}.", "Use fit(model, data), or eda before a fit.")
    return fit


def group_words(fit: Fit) -> dict[str, str]:
    """The value labels of the groups of a multi-group model."""
    return next((wording.units(fit.graph, plate) for plate in fit.parameters.units), {})


@dataclass(frozen=True, eq=False)
class Fitted:
    fit: Fit
    chance: Chance

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.fit.graph, self.fit.system)

    @property
    def has_rows(self) -> bool:
        return self.fit.basis.has_rows

    @property
    def outcome(self) -> Node | None:
        """The one outcome of a regression with no latent classes."""
        system = self.fit.system
        return system.outcomes[0] if len(system.outcomes) == 1 and not system.classes else None

    def outcome_pages(self) -> Iterator[tuple[Sequence[Node], str, str]]:
        """The outcomes by the page, each with its subject and the element that asks for it."""
        for page, _ in pages(self.structure.outcomes):
            subject = wording.series((node.name for node in page), 3)
            yield page, subject, f"the distribution{'s' * (len(page) > 1)} of {subject}"

    def named(self, nodes: Sequence[Node]) -> str:
        """For a title, which has room for one label."""
        return self.words(nodes[0]) if len(nodes) == 1 else wording.series((node.name for node in nodes), 3)

    def words(self, node: Node) -> str:
        return wording.outcome(self.fit.graph, node)

    def term(self, node: Node) -> str:
        """A random effect by what it multiplies, and any other latent node by its label."""
        varying = (v for each in self.structure.equations.values() for v in each.varying if v.name == node.name)
        own = next(varying, None)
        if own is None or self.outcome is None:
            return wording.variable(self.fit.graph, node.name)
        if density(self.outcome.distribution).per_category:
            return node.label
        return f"Slope on {wording.feature(self.fit.graph, own.feature)}" if own.feature else "Intercept"

    def effect_columns(self, plate: str) -> tuple[Array, Array]:
        """(units, nodes) twice: the plate's predicted effects, and their variances given the data."""
        found = self.fit.basis.effects[plate]
        own = [found.nodes.index(node.name) for node in self.fit.system.latents_by_plate[plate]]
        return found.mean[:, own], np.maximum(found.covariance[:, own, own], 0)

    @cached_property
    def predictors(self) -> Predictors:
        return self.fit.predictors(self.fit.bound)

    @cached_property
    def _row_parts(self) -> tuple[Node, ...]:
        """Where the outcome is the exact sum of its parts, as in two-level SEM, the rows' parts are its residual."""
        node, system = self.outcome, self.fit.system
        is_exact = node is not None and node.is_normal and not system.terms_of(node.name, "variance")
        return system.latents_by_plate.get(node.plate, ()) if node and is_exact else ()

    @cached_property
    def effect_plates(self) -> dict[str, tuple[Node, ...]]:
        return {plate: own for plate, own in self.fit.system.latents_by_plate.items() if own != self._row_parts}

    @cached_property
    def own_terms(self) -> dict[str, list[Feature]]:
        """By plate, the terms of one outcome whose coefficient is a parameter of each unit: its fixed effects."""
        found: dict[str, list[Feature]] = {}
        for each in self.structure.equations[self.outcome.name].varying if self.outcome else ():
            if not each.is_random and each.feature not in found.setdefault(each.plate, []):
                found[each.plate].append(each.feature)
        return found

    @cached_property
    def effects(self) -> dict[str, Array]:
        """By latent node, each row's predicted effect."""
        return {
            node.name: column[self.fit.bound.units[plate].codes]
            for plate, nodes in self.effect_plates.items()
            for node, column in zip(nodes, self.effect_columns(plate)[0].T, strict=True)
        }

    def given_effects(self, node: Node) -> tuple[Array, dict[Slot, Array]]:
        """The outcome's linear predictor and its other slots, at the predicted effects."""
        predictors = self.predictors
        known = predictors.through(self.effects)
        slots = predictors.slots(node, known)
        if self._row_parts:
            slots["variance"] = predictors.variance(predictors.reach(node), self._row_parts)
        return predictors.eta(node, known), slots

    def working(self, node: Node) -> tuple[Array, Array]:
        """Each row's score and weight in η at the predicted effects: ∂ℓ/∂η and −∂²ℓ/∂η²."""
        y = self.fit.bound.columns[node.name]
        _, score, second = density(node.distribution).derivatives(y, *self.given_effects(node), 2)
        return score, np.broadcast_to(np.maximum(-second, 1e-12), score.shape)

    def _block(self, node: Node, plate: str) -> Block:
        nodes, predictors = self.effect_plates[plate], self.predictors
        root = predictors.roots(nodes)[predictors.groups, 0]
        z = np.einsum("...a,...ab->...b", predictors.loadings(predictors.reach(node), nodes), root)
        return Block(self.fit.bound.units[plate], z, np.ones(len(nodes)), root)

    def unabsorbed(self, node: Node, variance: Array) -> Array:
        """The share of each row's residual variance that the units' effects leave in it: 1 − Var(z′u | data)/σ².

        Exact for one plate. For several, their shares are multiplied.
        """
        share, bound = np.ones(len(variance)), self.fit.bound
        for plate in {**self.effect_plates, **self.own_terms}:
            block = self._block(node, plate) if plate in self.effect_plates else Block.empty(bound.units[plate])
            block = block.with_free([bound.feature(each) for each in self.own_terms.get(plate, ())])
            share *= np.maximum(1 - block.row_variances(1 / variance) / variance, 0)
        return share

    @cached_property
    def plausible(self) -> dict[str, Array]:
        """The nodes' values with the effects drawn from what the data leave possible, instead of shrunken.

        Residuals from such a draw keep the model's own distribution, which those from shrunken effects do not.
        """
        node, effects = self.outcome, dict(self.effects)
        if node is None or not effects or density(node.distribution).per_category:
            return self.predictors.through(effects)
        (eta, slots), plates = self.given_effects(node), self.effect_plates
        blocks = [self._block(node, plate) for plate in plates]
        centres = [np.column_stack([effects[each.name] for each in nodes]) for nodes in plates.values()]
        log_density = partial(density(node.distribution).log_density, self.fit.bound.columns[node.name], slots=slots)
        drawn = joint_draw(blocks, centres, eta, self.working(node)[1], log_density, self.chance.stream())
        for nodes, columns in zip(plates.values(), drawn, strict=True):
            effects.update(zip((each.name for each in nodes), columns.T, strict=True))
        return self.predictors.through(effects)

    @cached_property
    def sample(self) -> tuple[Bound, str]:
        """The rows to simulate: all, or whole clusters as far as that is possible; and words if they are a sample."""
        bound, outcomes = self.fit.bound, len(self.fit.system.outcomes)
        most = min(MOST_SIMULATED_ROWS, max(10 * MOST_SIMULATED_ROWS // outcomes, 1000))
        if bound.n_rows <= most:
            return bound, ""
        wanted = {plate.name: bound.units[plate.name].count * most // bound.n_rows for plate in self.structure.clusters}
        if plate := next((name for name, count in wanted.items() if count >= 15), None):
            units, remark = self.chance.sample(bound.units[plate].count, wanted[plate], f"units of {plate}")
            return bound.take(np.flatnonzero(np.isin(bound.units[plate].codes, units))), remark
        rows, remark = self.chance.sample(bound.n_rows, most, "rows")
        return bound.take(rows), remark

    @cached_property
    def simulated(self) -> Mapping[str, Array]:
        """By outcome, (data sets, rows of the sample): new outcomes, with new effects."""
        bound, names, random = self.sample[0], [node.name for node in self.fit.system.outcomes], self.chance.stream()
        count = int(np.clip(MOST_SIMULATED_VALUES // (max(bound.n_rows, 1000) * len(names)), 39, 199))
        drawn = [simulated_rows(self.fit, random, bound).columns for _ in range(count)]
        return {name: np.array([each[name] for each in drawn]) for name in names}
