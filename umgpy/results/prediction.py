"""Predictions for the analysed rows or for new ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding import bind_new
from umgpy.data.binding.rows import listed_plate
from umgpy.data.bound import Bound
from umgpy.errors import ArgumentError, DataError, listing, require_choice
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.system import Node
from umgpy.results.prediction_intervals import RowsWithIntervals
from umgpy.results.response import by_category

if TYPE_CHECKING:
    from umgpy.results.fit import Fit


def predict(
    fit: "Fit",
    data: Any = None,
    *,
    effects: str = "cluster",
    scale: str = "response",
    interval: str | None = None,
    level: float | None = None,
    latent_class: int | str | None = None,
) -> pd.Series | pd.DataFrame:
    """Predictions that line up with the rows of `data`, or of the fit's own data; NaN where a predictor is missing.

    `effects` is "cluster" (each row's own units; a new unit gets the population's average), "zero" (a unit whose
    random effects are all zero) or "average" (over the population of units). The last two differ under a link.
    `scale` is "response" or "link". Several outcomes or categories give a column each, as do items in wide data.
    `interval` is "confidence", for the prediction itself, or "prediction", for a new normal observation; it gives
    the columns estimate, se, low and high, at a `level` of 0.95 unless told. A sampled fit gives posterior means,
    SDs and quantiles.
    `latent_class` predicts as if every row belonged to that class.
    """
    effects = require_choice("effects", effects, ("cluster", "zero", "average"))
    scale = require_choice("scale", scale, ("response", "link"))
    interval = None if interval is None else require_choice("interval", interval, ("confidence", "prediction"))
    if interval is None and level is not None:
        raise ArgumentError("level= has no effect without an interval.", "Add interval='confidence' or 'prediction'.")
    level = 0.95 if level is None else level
    bound = fit.bound if data is None else _bind(fit, data, effects, interval)
    if scale == "link" and fit.system.classes and latent_class is None:
        raise ArgumentError("A mixture has one linear predictor for each class.", "Name one with latent_class=.")
    rows = RowsWithIntervals(fit, bound, effects, scale, data is not None, _class_position(fit, latent_class, effects))
    columns: dict[Any, Array] = {}
    for node in fit.system.outcomes:
        parts = {"estimate": rows.point(node)} if interval is None else rows.limits(node, interval, level)
        for key, values in parts.items():
            for label, column in zip(_labels(node, scale), np.atleast_2d(values), strict=True):
                for outcome, own, places in _places(fit, bound, node):
                    name = (*outcome, *label, *[key] * (interval is not None))
                    columns.setdefault(name, np.full(len(bound.index), np.nan))[places] = column[own]
    if () in columns:
        return pd.Series(columns[()], index=bound.index, name=fit.system.outcomes[0].vertex)
    depth = max(map(len, columns))
    names = [name[0] if depth == 1 else (*name, *[""] * (depth - len(name))) for name in columns]
    return pd.DataFrame(dict(zip(names, columns.values(), strict=True)), index=bound.index)


def _places(fit: "Fit", bound: Bound, node: Node) -> Iterator[tuple[tuple[str, ...], Array | slice, Array]]:
    """The start of a column's name, which analysed rows go into it, and their positions in the input."""
    if node.item is not None and bound.sources is not None:
        own = bound.sources[node.item] >= 0
        yield (node.vertex,) * (len(fit.graph.outcomes) > 1), own, bound.sources[node.item][own]
    elif node.item is None and (plate := listed_plate(fit.graph, fit.graph.by_name[node.vertex])):
        units = bound.units[plate.name]
        for code, item in enumerate(units.labels):
            yield (item,), units.codes == code, bound.rows[units.codes == code]
    else:
        yield (node.name,) * (len(fit.system.outcomes) > 1), slice(None), bound.rows


def within_class(fit: "Fit", bound: Bound, node: Node, latent_class: int, level: float) -> dict[str, Array]:
    """One class's mean of an outcome over the population of units, with its interval."""
    return RowsWithIntervals(fit, bound, "average", "response", True, latent_class).limits(node, "confidence", level)


def _class_position(fit: "Fit", label: int | str | None, effects: str) -> int | None:
    if label is None:
        return None
    from umgpy.results.classes import class_index

    position = class_index(fit, label)
    if effects == "cluster" and fit.system.latents:
        raise ArgumentError("A unit's effects are averaged over the classes.", "Use effects='average' or 'zero'.")
    return position


def _bind(fit: "Fit", data: Any, effects: str, interval: str | None) -> Bound:
    """New rows need only the columns that the prediction reads."""
    plates = [*fit.system.latents_by_plate, *(node.plate for node in fit.system.classes)]
    ids = [fit.basis.ids(plate) for plate in plates if effects == "cluster" and fit.graph.plate(plate).column]
    bound = bind_new(fit.graph, data, mean_only=interval != "prediction", ids=ids)
    absent = [plate for plate in fit.system.latents_by_plate if plate not in bound.units]
    if effects == "cluster" and absent:
        raise DataError(
            f"effects='cluster' needs the id columns of {listing(absent)}.",
            "Add them, or predict with effects='average' or effects='zero'.",
        )
    return bound


def _labels(node: Node, scale: str) -> list[tuple[str, ...]]:
    levels: list[tuple[str, ...]] = [(level,) for level in node.levels or ()]
    if scale == "link":
        return levels[1:] if node.distribution.family in PER_CATEGORY else [()]
    return levels if by_category(node) else [()]
