"""A study's design as a data frame: its units and their covariates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding import columns_read
from umgpy.data.binding.table import Table
from umgpy.errors import ArgumentError, LimitError, closest, listing
from umgpy.grammar.arguments import require_count
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import unit_labels

MAX_ROWS = 100_000_000


def design_frame(model: Model, units: Any, covariates: Any, rng: np.random.Generator) -> pd.DataFrame:
    """Id columns from the unit counts, and covariates as given or drawn."""
    if units is None:
        if covariates is None:
            raise ArgumentError(
                "A model needs a design to simulate from.",
                f"Give units= for {listing(p.name for p in _plates(model))}, or a data frame as covariates=.",
            )
        return Table(covariates).respelt(columns_read(model))
    is_table = covariates is not None and not isinstance(covariates, Mapping)
    given = Table(covariates).respelt(columns_read(model)) if is_table else covariates or {}
    codes = _unit_codes(model, _counts(model, units, given))
    columns: dict[str, Any] = {}
    for plate in _plates(model):
        holds_parameters = any(plate.name in vertex.plates for vertex in model.parameters)
        labels = np.array(unit_labels(model, plate.name)) if holds_parameters and plate.column else None
        for name in plate.column:
            columns[name] = codes[plate.name] + 1 if labels is None else labels[codes[plate.name] % len(labels)]
    needed = {v.column or v.name: v for v in model.vertices if v.is_covariate and v.name in model.in_use}
    if unknown := [name for name in given if name not in needed]:
        raise ArgumentError(f"The model has no covariate {unknown[0]!r}.", closest(unknown[0], needed))
    for name, vertex in needed.items():
        if name not in columns:
            columns[name] = _covariate(model, vertex, given.get(name), codes, rng)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(next(iter(codes.values())))))


def _plates(model: Model) -> list[Plate]:
    """The plates that rows replicate over. Items stand side by side."""
    return [plate for plate in model.plates_outermost_first if plate is not model.item_plate and not plate.items]


def _counts(model: Model, units: Any, covariates: Any) -> dict[str, Any]:
    plates = _plates(model)
    rows = plates[-1].name
    if not isinstance(units, Mapping):
        units = {rows: units}
    names = {name: plate.name for plate in plates for name in (*plate.column[:1], plate.name)}
    unknown = [name for name in units if name not in names]
    counts = {names[name]: count for name, count in units.items() if name in names}
    # A formula never names its plate of rows, so any one word will do for it.
    if len(unknown) == 1 and not plates[-1].column and counts.keys() == {plate.name for plate in plates[:-1]}:
        counts[rows] = units[unknown.pop()]
    if unknown:
        raise ArgumentError(f"The model has no plate {unknown[0]!r}.", closest(unknown[0], (p.name for p in plates)))
    for plate in plates:
        if any(plate.name in vertex.plates for vertex in model.parameters):
            counts.setdefault(plate.name, len(unit_labels(model, plate.name)))
    if len(plates[-1].within) > 1:
        counts.setdefault(rows, 1)
    elif rows not in counts and counts:
        # The values of a predictor of the rows, such as the occasions, say how many rows each unit has.
        in_rows = (v.column or v.name for v in model.vertices if v.is_covariate and rows in v.plates)
        lengths = {len(covariates[name]) for name in in_rows if name in covariates and np.ndim(covariates[name]) == 1}
        counts |= {rows: lengths.pop()} if len(lengths) == 1 else {}
    if missing := [plate.name for plate in plates if plate.name not in counts]:
        raise ArgumentError(
            f"units= gives no count for {listing(missing)}.", "Each counts the units within one outer unit."
        )
    return counts


def _unit_codes(model: Model, counts: Mapping[str, Any]) -> dict[str, Array]:
    """Each row's unit in each plate. A plate repeats every row so far, which both nests and crosses."""
    codes: dict[str, Array] = {}
    size = 1
    for plate in _plates(model):
        outer = [codes[name] for name in plate.within if name in codes]
        parent = (
            np.unique(np.column_stack(outer), axis=0, return_inverse=True)[1].ravel() if outer else np.zeros(size, int)
        )
        given = np.ravel(np.array(counts[plate.name], dtype=object))
        each = np.array([require_count(f"The count of {plate.name!r}", count, 1, MAX_ROWS) for count in given])
        if len(each) not in (1, parent.max() + 1):
            raise ArgumentError(
                f"{plate.name!r} takes one count, or one for each of its {parent.max() + 1} outer units."
            )
        each = np.resize(each, parent.max() + 1)
        repeats = each[parent]
        if (size := int(repeats.sum())) > MAX_ROWS:
            raise LimitError(f"The design has over {size:,} rows; the limit is {MAX_ROWS:,}.")
        within = np.arange(size) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        codes = {name: np.repeat(values, repeats) for name, values in codes.items()}
        codes[plate.name] = np.repeat((np.cumsum(each) - each)[parent], repeats) + within
    return codes


def _covariate(model: Model, vertex: Vertex, given: Any, codes: Mapping[str, Array], rng: np.random.Generator) -> Any:
    """One value for each unit of the vertex's plate: drawn, or the given ones repeated in turn."""
    innermost = list(codes)[-1]
    plate = vertex.plates[0] if vertex.level_stated and vertex.plates[0] in codes else innermost
    if isinstance(given, Mapping):
        if len(given) != 1 or model.plate(next(iter(given))).name not in codes:
            raise ArgumentError(f"Give {vertex.name!r} as values, a function, or {{plate: values}} for one plate.")
        ((name, given),) = given.items()
        plate = model.plate(name).name
    count = int(codes[plate].max()) + 1
    values = _drawn(model, vertex, count, rng) if given is None else given(rng, count) if callable(given) else given
    values = pd.Series(values if np.ndim(values) else [values]).array
    if not len(values) or math.gcd(count, len(values)) != len(values):
        raise ArgumentError(
            f"{vertex.name!r} has {len(values):,} values, which do not divide the {count:,} units of {plate!r}.",
            f"For a predictor of an outer plate write {{{vertex.name!r}: {{plate: values}}}}.",
        )
    return values[codes[plate] % len(values)]


def _drawn(model: Model, vertex: Vertex, count: int, rng: np.random.Generator) -> Any:
    """Levels equally often; a number from a normal like the fitted one, or else a standard normal."""
    if vertex.levels:
        return pd.Categorical.from_codes(
            rng.permutation(count) % len(vertex.levels), list(vertex.levels), vertex.ordered
        )
    users = [model.by_name[edge.target].expression for edge in model.edges_from(vertex.name, "assignment")]
    if any(edge.slot != "mean" for edge in model.edges_from(vertex.name)) or any(e and e.op == "factor" for e in users):
        raise ArgumentError(f"{vertex.name!r} cannot be drawn at random.", "Give its values in covariates=.")
    spread = vertex.spread
    if spread and spread.is_two_valued:
        return np.where(
            rng.random(count) < (spread.mean - spread.low) / (spread.high - spread.low), spread.high, spread.low
        )
    return rng.normal(spread.mean, spread.sd, count) if spread else rng.standard_normal(count)
