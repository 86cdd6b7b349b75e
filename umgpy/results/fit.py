"""A fitted model. Each of its views lives in a module of its own and is listed here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.bound import Bound
from umgpy.errors import DataError, listing
from umgpy.estimation.estimate import Convergence, Estimate
from umgpy.grammar.findings import Finding
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import ParameterMap
from umgpy.grammar.system import System
from umgpy.grammar.wording import unnamed_clusters
from umgpy.likelihood.compiled import Compiled
from umgpy.results import hypotheses, items, league, marginal, parameter_table, prediction, profile_intervals, variance
from umgpy.results.basis import Basis, Fresh
from umgpy.results.effects import effects as unit_effects
from umgpy.results.labels import parameter_labels
from umgpy.results.predictors import Predictors, with_trained_units
from umgpy.results.standard_errors import Errors
from umgpy.results.summary import summary as summarise


class _Lazy:
    """A method whose module is imported on first use, since most fits never need it."""

    def __init__(self, module: str) -> None:
        self.module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = getattr(self, "name", name)  # a second spelling keeps the first name

    def __get__(self, fit: Any, owner: type | None = None) -> Any:
        return getattr(import_module(f"umgpy.results.{self.module}"), self.name).__get__(fit, owner)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model: its estimates, and the tests, predictions and tables that follow from them."""

    basis: Basis
    method: str
    """REML, ML, NUTS or MAP."""
    integration: str
    """How the latent vertices were integrated out, in words."""
    values: Array
    loglik: float
    """With all its constants. Under REML, the restricted log-likelihood."""
    n_params: int
    n_obs: int
    convergence: Convergence
    findings: tuple[Finding, ...] = ()
    losses: Mapping[str, int] = field(default_factory=dict)
    """The rows dropped, by cause."""
    statistics: Mapping[str, float] = field(default_factory=dict)
    draws: Array | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, estimate: Estimate) -> "Fit":
        bound, outcomes = estimate.compiled.bound, estimate.compiled.system.outcomes
        by_cluster = all(bound.model.plate_by_name[node.plate].column for node in outcomes)
        return cls(
            Fresh(estimate),
            estimate.method,
            estimate.integration or estimate.compiled.description,
            estimate.values,
            estimate.loglik,
            estimate.n_params,
            # Outcomes of clusters count once for each cluster, however many rows repeat them.
            max(bound.model.plate_by_name[node.plate].size or 0 for node in outcomes) if by_cluster else bound.n_rows,
            estimate.convergence,
            (*bound.findings, *estimate.findings),
            bound.losses,
            estimate.statistics,
            estimate.draws,
            estimate.columns,
        )

    @cached_property
    def model(self) -> Model:
        """The graph as the data settled it, carrying the estimates."""
        return unnamed_clusters(self.graph).replace(values=parameter_table.model_values(self))

    @property
    def graph(self) -> Model:
        """The graph as the data settled it, without the estimates."""
        return self.parameters.model

    @property
    def parameters(self) -> ParameterMap:
        return self.basis.parameters

    @property
    def system(self) -> System:
        return self.parameters.system

    @property
    def compiled(self) -> Compiled:
        return self.basis.compiled

    @property
    def bound(self) -> Bound:
        return self.compiled.bound

    @property
    def params(self) -> pd.Series:
        """The free parameters by name, as `compile(...).loglik` takes them."""
        return pd.Series(self.values, index=list(self.parameters.names), name="estimate", copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """Of the estimates in `params`."""
        names = list(self.parameters.names)
        return pd.DataFrame(self.basis.uncertainty.covariance, index=names, columns=names, copy=True)

    @property
    def deviance(self) -> float:
        return -2 * self.loglik

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_params

    @property
    def bic(self) -> float:
        return self.deviance + self.n_params * float(np.log(self.n_obs))

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a true maximum, or the sampler's diagnostics are all sound."""
        return self.convergence.status == "converged" and self.basis.uncertainty.is_maximum

    @property
    def singular(self) -> bool:
        """Whether a variance is zero or a correlation ±1. Such a fit can still have converged."""
        kinds = {copy.name: copy.cell.kind for copy in self.parameters.free}
        return any(kinds[name] in ("variance", "covariance", "variance_term") for name in self.convergence.boundary)

    @cached_property
    def posterior(self) -> Any:
        """The draws, in the form that the installed ArviZ reads."""
        return self.basis.posterior(self)

    @cached_property
    def labels(self) -> Mapping[str, str]:
        """Words for the parameters, where the data's variables or values have labels."""
        return parameter_labels(self.parameters)

    @cached_property
    def mean_variances(self) -> Mapping[str, float]:
        return self.basis.mean_variances(self)

    @cached_property
    def known_errors(self) -> dict[str, Errors]:
        """By kind, as `errors_of` has found them. All but the model's own cost a pass over the rows."""
        return {}

    def predictors(self, bound: Bound, values: Array | None = None, *, with_absorbed: bool = True) -> Predictors:
        """The fitted equations on some rows."""
        absorbed = {cell: found.estimate for cell, found in self.basis.absorbed.items()} if with_absorbed else {}
        if missing := {self.system.cell[name].per_unit for name in absorbed} - bound.units.keys():
            raise DataError(f"The model has parameters for each unit of {listing(missing)}, so its ids are needed.")
        rows = bound if self.basis.has_rows and bound is self.bound else with_trained_units(self.parameters, bound)
        return Predictors(self.parameters, self.values if values is None else values, rows, absorbed)

    def on_common_rows(self, kept: Array, index: pd.Index, losses: Mapping[str, int]) -> "Fit":
        """This fit to a selection of rows, lined up with the data that they were selected from."""
        if kept.all():
            return self
        assert isinstance(self.basis, Fresh)
        places, sources = np.append(np.flatnonzero(kept), -1), self.bound.sources
        sources = None if sources is None else places[sources]
        bound = replace(self.bound, rows=places[self.bound.rows], index=index, losses=losses, sources=sources)
        return Fit.of(replace(self.basis.estimate, compiled=replace(self.compiled, bound=bound)))

    def __reduce__(self) -> tuple[Any, ...]:
        # The optimiser's closures cannot be pickled, so a fit travels as its record and its rows.
        from umgpy.results.record import record_of, restore

        return restore, (self.model, record_of(self), self.bound if self.basis.has_rows else None)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    tidy = parameter_table.tidy
    glance = parameter_table.glance
    variances = parameter_table.variances
    ratios = parameter_table.ratios
    summary = summarise
    effects = unit_effects
    ranks = league.ranks
    icc = variance.icc
    variance_shares = variance.variance_shares
    r_squared = variance.r_squared
    negative_slopes = variance.negative_slopes
    predict = prediction.predict
    means = marginal.means
    pairwise = marginal.pairwise
    slopes = marginal.slopes
    contrast = hypotheses.contrast
    joint_test = hypotheses.joint_test
    anova = hypotheses.anova
    profile = profile_intervals.profile
    standardised = standardized = _Lazy("sem")
    fit_indices = _Lazy("sem")
    modification_indices = _Lazy("sem")
    residual_correlations = _Lazy("sem")
    factor_scores = _Lazy("sem")
    reliability = _Lazy("sem")
    class_probabilities = _Lazy("classes")
    class_sizes = _Lazy("classes")
    classification = _Lazy("classes")
    class_profiles = _Lazy("classes")
    mastery = _Lazy("classes")
    class_test = _Lazy("class_counts")
    item_parameters = items.item_parameters
    person_scores = items.person_scores
    item_curves = items.item_curves
    item_information = items.item_information
    test_information = items.total_information
