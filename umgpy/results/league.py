"""League tables: a plate's units in the order of their shrunken effects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.errors import ArgumentError, UnsupportedError, require_choice
from umgpy.results import variance
from umgpy.results.effects import latent_plate, with_units
from umgpy.results.grid import reference_grid
from umgpy.results.standard_errors import critical

if TYPE_CHECKING:
    from umgpy.results.fit import Fit


def ranks(
    fit: "Fit",
    plate: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    intervals: str = "ordinary",
    level: float = 0.95,
) -> pd.DataFrame:
    """Each unit's shrunken effect u₀ + u₁x on the linear predictor, with its error and rank; rank 1 is the highest.

    Predictors with random slopes stand at their means unless `at` gives values. An "ordinary" interval compares a
    unit with the average. "goldstein-healy" intervals compare two units: they differ if theirs do not overlap.
    """
    intervals = require_choice("intervals", intervals, ("ordinary", "goldstein-healy"))
    name = latent_plate(fit, plate)
    if not variance.applies(fit):
        raise UnsupportedError("Ranks need one outcome with one linear predictor, and no classes.", "Use effects.")
    grid, nodes, found = reference_grid(fit, (), at), fit.system.latents_by_plate[name], fit.basis.effects[name]
    if len(grid.table) > 1:
        raise ArgumentError("A league table holds for one value of each predictor.", "Call ranks once for each value.")
    predictors = fit.predictors(grid.bound, with_absorbed=False)
    (z,) = grid.average(predictors.loadings(predictors.reach(fit.system.outcomes[0]), nodes))
    estimate, se = found.mean @ z, np.sqrt(np.maximum(found.covariance @ z @ z, 0))
    margin = critical(level) * se * (1 if intervals == "ordinary" else _pairwise_share(se))
    columns = {"estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin}
    rank = pd.Series(estimate).rank(ascending=False, method="min").to_numpy(dtype=int)
    table = with_units(fit.graph, fit.basis.ids(name), {"rank": rank} | columns)
    return table.sort_values("rank", kind="stable").reset_index(drop=True)


def _pairwise_share(se: Array) -> float:
    """The mean over pairs of √(s_i² + s_j²) / (s_i + s_j), which is 1/√2 for equal errors (Goldstein & Healy, 1995)."""
    sample = np.sort(se)[:: max(len(se) // 300, 1)]
    first, second = (sample[side] for side in np.triu_indices(len(sample), 1))
    return float(np.mean(np.hypot(first, second) / (first + second))) if sample.all() else float(np.sqrt(0.5))
