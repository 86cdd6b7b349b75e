"""Each level's variance averaged over rows that are not held, for the intraclass correlation and R²."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding.tally import Moments
from umgpy.data.bound import Bound, Unheld, Units
from umgpy.data.streaming.survey import Sums
from umgpy.grammar.parameters import ParameterMap
from umgpy.grammar.system import System
from umgpy.likelihood.linear.likelihood import NormalLikelihood
from umgpy.likelihood.linear.residuals import FewVariances
from umgpy.results.predictors import Predictors, with_trained_units
from umgpy.results.variance import FIXED, applies, row_variances

if TYPE_CHECKING:
    from umgpy.results.fit import Fit


def mean_variances(fit: "Fit", bound: Unheld) -> Mapping[str, float]:
    if not applies(fit):
        return {}
    piece = fit.compiled.pieces[0]
    if isinstance(piece.likelihood, NormalLikelihood) and _is_plain(piece.likelihood):
        return _from_products(piece.likelihood, fit.parameters.complete(fit.values)[piece.positions])
    absorbed = {cell: found.estimate for cell, found in fit.basis.absorbed.items()}
    sums = bound.stream.again(_RowVariances(fit.parameters, fit.values, absorbed)).sums.overall
    means = {key[1]: total / fit.n_obs for key, total in sums.items() if key[0] == "variance"}
    return means | {FIXED: sums["fixed", ""].sd ** 2}


def _is_plain(likelihood: NormalLikelihood) -> bool:
    """Whether the cross-products weigh all rows alike and hold the whole of the fixed part."""
    equation = likelihood.equation
    has_offset = len(equation.columns[-1]) > 1
    return likelihood.sample.bases.columns.has_constant and not (equation.weight or equation.absorbed or has_offset)


def _from_products(likelihood: NormalLikelihood, values: Array) -> dict[str, float]:
    """The mean of zᵀ T z is tr(T Zᵀ Z) / n."""
    products, residuals, equation = likelihood.sample.products, likelihood.sample.residuals, likelihood.equation
    count, parts = products.count, {}
    for k, own in enumerate(products.gram.own_blocks()):
        upper, covariance = likelihood.to_working[k], likelihood.covariances[k].at(values)
        parts[equation.blocks[k].plate] = float(np.vdot(upper @ covariance @ upper.T, own.sum(axis=2))) / count
    sizes = [kind.count for kind in residuals.kinds] if isinstance(residuals, FewVariances) else [count]
    parts[equation.outcome.plate] = float(residuals.function.at(values)[0] @ sizes) / count
    slopes = (likelihood.sample.bases.columns.to_raw[:-1, :-1] @ values[likelihood.profiled])[1:]
    squares = slopes @ products.total[1:-1, 1:-1] @ slopes - (products.total[0, 1:-1] @ slopes) ** 2 / count
    return parts | {FIXED: max(float(squares), 0.0) / (count - 1)}


@dataclass(frozen=True, eq=False)
class _RowVariances:
    """As much of a fit as `row_variances` reads."""

    parameters: ParameterMap
    values: Array
    absorbed: Mapping[str, Array]
    coding = None

    @property
    def system(self) -> System:
        return self.parameters.system

    def predictors(self, bound: Bound) -> Predictors:
        return Predictors(self.parameters, self.values, bound, self.absorbed)

    def __call__(self, bound: Bound, cells: Units) -> Sums:
        bound = with_trained_units(self.parameters, replace(bound, model=self.parameters.model))
        parts, predictors = row_variances(cast("Fit", self), bound), self.predictors(bound)
        eta = predictors.eta(self.system.outcomes[0], predictors.through({}))
        sums: dict[Any, Any] = {
            ("variance", name): float(np.sum(each)) for name, each in parts.items() if name != FIXED
        }
        return Sums({}, sums | {("fixed", ""): Moments.of(eta)})
