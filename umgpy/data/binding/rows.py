"""Which columns a model reads, and which rows are analysed: one mask for all variables."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding.table import Table, fault, own_columns
from umgpy.data.binding.units import Ids, joined, plate_units
from umgpy.data.binding.values import Values
from umgpy.data.bound import Units
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.model import Model


@dataclass(frozen=True, eq=False)
class Rows:
    """The columns that a model reads, row for row."""

    table: Table
    positions: Array
    """Each row's place in the input."""
    columns: Mapping[str, Values]
    ids: Mapping[str, Ids]
    given: Mapping[str, Ids] = field(default_factory=dict)
    """By plate: the persons and items of melted data."""
    items: Mapping[str, Values | None] = field(default_factory=dict)
    """By item: the responses of pivoted data, if they have any."""
    sources: Array | None = None
    """(items, rows): where each pivoted response stands in the input; −1 if nowhere."""

    def __len__(self) -> int:
        return len(self.positions)

    def name(self, row: int) -> str:
        return self.table.row_name(int(self.positions[row]))

    def take(self, rows: Array) -> "Rows":
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        ids, given = ({name: each.take(rows) for name, each in own.items()} for own in (self.ids, self.given))
        items = {name: values and values.take(rows) for name, values in self.items.items()}
        sources = None if self.sources is None else self.sources[:, rows]
        return Rows(self.table, self.positions[rows], columns, ids, given, items, sources)

    def units(self, model: Model) -> dict[str, Units]:
        return plate_units(model, self.ids, self.given, self.positions, self.table)

    def responses(self, item_plate: Plate) -> dict[str, Values]:
        found = {name: self.columns.get(name) for name in item_plate.items} or self.items
        return {name: values for name, values in found.items() if values}


def item_names(model: Model) -> tuple[str, ...]:
    return (model.item_plate.items or model.item_plate.units or ()) if model.item_plate else ()


def listed_plate(model: Model, vertex: Vertex) -> Plate | None:
    """The plate whose item columns hold an outcome, if its data are wide."""
    listed = (plate for plate in model.plates if plate.items and plate.name in model.plates_of(vertex.name))
    return next(listed, None) if vertex.is_outcome else None


def data_vertices(model: Model) -> list[Vertex]:
    return [vertex for vertex in model.vertices if vertex.observed and vertex.role == "random"]


def columns_read(model: Model, table: Table | None = None) -> list[str]:
    """Every column of the data that a model names."""
    names = [column for plate in model.plates for column in plate.column]
    for vertex in data_vertices(model):
        plate = listed_plate(model, vertex)
        names += plate.items if plate else own_columns(vertex) if table is None else table.sources(vertex)
    return list(dict.fromkeys(names))


def columns_of(model: Model, vertex: Vertex, table: Table) -> tuple[str, ...]:
    """The entries of `Rows.columns` that hold a vertex."""
    plate = listed_plate(model, vertex)
    return plate.items if plate and plate is model.item_plate else table.sources(vertex)


def required_columns(model: Model, table: Table, listwise: bool) -> set[str]:
    """The columns that a row cannot do without."""
    alone = len(model.outcomes) == 1 and not (model.item_plate and model.item_plate.items)
    vertices = data_vertices(model)
    if not (listwise or alone):
        vertices = [*(vertex for vertex in vertices if not vertex.is_outcome), *_read_as_features(model)]
    ids = {column for plate in model.plates for column in plate.column}
    return ids | {name for vertex in vertices for name in columns_of(model, vertex, table)}


def _read_as_features(model: Model) -> Iterator[Vertex]:
    """The outcomes whose values other equations compute with, which therefore cannot be integrated out."""
    for vertex in model.outcomes:
        assert vertex.distribution is not None
        is_linear = (vertex.distribution.family, vertex.distribution.link) == ("normal", "identity")
        edges = model.edges_from(vertex.name)
        slopes = (isinstance(edge.coefficient, str) and not model.is_quantity(edge.coefficient) for edge in edges)
        is_multiplied = any(slopes) or any(edge.slot != "mean" for edge in edges)
        if model.edges_from(vertex.name, "assignment") or is_multiplied or (edges and not is_linear):
            yield vertex


def complete_rows(rows: Rows, required: Collection[str], outcomes: Collection[str]) -> tuple[Rows, dict[str, int]]:
    """The rows with every required column and at least one of the outcomes, and the losses by column."""
    everything: list[tuple[str, Values | Ids]] = [*rows.ids.items(), *rows.columns.items()]
    gaps = {name: each.missing() for name, each in everything if each.has_gaps}
    causes = {name: gap for name, gap in gaps.items() if name in required}
    if outcomes and all(name in gaps for name in outcomes):
        unanswered = reduce(np.logical_and, (gaps[name] for name in outcomes))
        causes = (dict.fromkeys(filter(outcomes.__contains__, gaps), unanswered) if unanswered.any() else {}) | causes
    if not causes:
        return rows, {}
    kept = np.flatnonzero(~reduce(np.logical_or, causes.values()))
    return rows.take(kept), {name: int(gap.sum()) for name, gap in causes.items()}


def analysed_rows(model: Model, rows: Rows, listwise: bool) -> tuple[Rows, dict[str, int]]:
    outcomes = {name for vertex in model.outcomes for name in columns_of(model, vertex, rows.table)}
    return complete_rows(_counted(model, rows), required_columns(model, rows.table, listwise), outcomes)


def _counted(model: Model, rows: Rows) -> Rows:
    """Unless the outcome is normal its weight counts rows, so a table's empty cell stands for none."""
    (outcome, *others) = model.outcomes
    if others or not outcome.distribution or outcome.distribution.family == "normal":
        return rows
    for source in (model.by_name[edge.source] for edge in model.edges_into(outcome.name) if edge.slot == "weight"):
        counts = None if source.transform else rows.columns.get(source.column or source.name)
        if source.is_covariate and counts and counts.is_numeric and counts.extremes.low == 0 < counts.extremes.high:
            rows = rows.take(np.flatnonzero(counts.data != 0))
    return rows


def with_missing_ids_as_new(rows: Rows) -> Rows:
    """For prediction, a row with no id belongs to a cluster that the model has not seen."""
    ids = {
        name: Ids.of(each.codes % (len(each.labels) + 1), pd.Index([*each.labels, None], dtype=object))
        for name, each in rows.ids.items()
        if each.has_gaps
    }
    return replace(rows, ids={**rows.ids, **ids})


def at_own_level(vertex: Vertex, column: Array, units: Mapping[str, Units], rows: Rows) -> Array:
    """A cluster's variable must not vary within it. An outcome given in one of its rows holds for them all."""
    own = [units[name] for name in vertex.plates if name in units]
    if len(own) < len(vertex.plates) or any(each.count == len(rows) for each in own):
        return column
    grouping = joined([each.grouping for each in own])
    if grouping.count == len(rows):
        return column

    def crossed_ids() -> pd.DataFrame:
        return pd.concat([each.ids.iloc[each.codes[both.first_rows]].reset_index(drop=True) for each in own], axis=1)

    both: Units = own[0] if len(own) == 1 else Units(grouping, crossed_ids)
    found = require_constant(vertex.column or vertex.name, column, " and ".join(vertex.plates), both, rows)
    return grouping.spread(found) if vertex.is_outcome else column


def require_constant(name: str, values: Array, plate: str, units: Units, rows: Rows) -> Array:
    """Each unit's one value, NaN where it has none."""
    gaps = np.isnan(values)
    seen = ~gaps if gaps.any() else slice(None)
    found = np.full(units.count, np.nan)
    found[units.codes[seen]] = values[seen]
    if (differs := (found[units.codes] != values) & ~gaps).any():
        row = int(np.argmax(differs))
        other = int(np.argmax((units.codes == units.codes[row]) & (values != values[row]) & ~gaps))
        raise fault(
            "level",
            name,
            f"{name!r} should have one value in each {plate}, but it varies within {plate} "
            f"{units.labels[units.codes[row]]}: see {rows.name(row)} and {rows.name(other)}.",
            "Correct the data, or move the vertex to the plate where it varies.",
        )
    return found
