"""One chunk through the ordinary binder, with the constants of all rows in place of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from umgpy.arrays import Array
from umgpy.data.binding import bases
from umgpy.data.binding.binder import Binder, Fields
from umgpy.data.binding.evaluation import Evaluator
from umgpy.data.binding.new_rows import Coder
from umgpy.data.binding.rows import Rows
from umgpy.data.binding.table import Findings, Table, fault
from umgpy.data.binding.units import joined, units_of
from umgpy.data.binding.values import Values
from umgpy.data.bound import Units
from umgpy.data.streaming.sources import CHUNK_ROWS
from umgpy.errors import DataError
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.model import Model
from umgpy.grammar.writing import level_name, write_expression
from umgpy.grouping import Grouping


class Places(NamedTuple):
    """Where some rows stand in the data."""

    origins: Sequence[str]
    origin: Array
    row: Array

    @classmethod
    def joined(cls, parts: Sequence["Places"]) -> "Places":
        names = {name: k for k, name in enumerate(dict.fromkeys(name for part in parts for name in part.origins))}
        origin = [np.array([names[name] for name in part.origins], np.int32)[part.origin] for part in parts]
        return cls(list(names), np.concatenate(origin), np.concatenate([part.row for part in parts]))

    def take(self, rows: Array) -> "Places":
        return Places(self.origins, self.origin[rows], self.row[rows])


class Span(NamedTuple):
    """The places of a chunk's rows, which follow one another."""

    origin: str
    start: int

    def take(self, rows: Array) -> Places:
        return Places([self.origin], np.zeros(len(rows), np.int32), rows + self.start)


def _count(frame: pd.DataFrame) -> Array:
    """0, 1, 2, … for its rows. Chunks share one array."""
    return _one_chunk()[: len(frame)] if len(frame) <= len(_one_chunk()) else np.arange(len(frame))


@cache
def _one_chunk() -> Array:
    return np.arange(CHUNK_ROWS)


class PlacedTable(Table):
    is_lent = False

    def __init__(self, frame: pd.DataFrame, places: Places | Span) -> None:
        super().__init__(frame, ())
        self.places = places

    @cached_property
    def positions(self) -> Array:
        return _count(self.frame)

    def row_name(self, position: int) -> str:
        origins, (origin,), (row,) = self.places.take(np.array([position]))
        return f"row {row} (counting from 0) of {origins[origin]}"


def cells_of(rows: Rows) -> Units:
    """The combinations of ids that occur. A cell lies in one unit of every plate."""
    parts = [each.grouping for each in rows.ids.values()] or [Grouping(np.zeros(len(rows), dtype=np.intp), 1)]
    return units_of(joined(parts), rows.ids)


@dataclass(frozen=True, eq=False)
class Constants:
    """What was learnt from all rows, by the expression that needs it."""

    states: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    means: Mapping[str, Array] = field(default_factory=dict)
    """For each cell, the mean of the cluster that it lies in."""
    cells: pd.MultiIndex | None = None
    brackets: Mapping[str, Array] = field(default_factory=dict)
    """Around the quantiles that a spline still waits for."""

    def __contains__(self, key: str) -> bool:
        return key in self.states or key in self.means

    def places(self, cells: Units) -> Array:
        """Each row's position among the cells of all rows."""
        assert self.cells is not None
        ids = [_like(known, own) for (_, own), known in zip(cells.ids.items(), self.cells.levels, strict=True)]
        found = self.cells.get_indexer(pd.MultiIndex.from_arrays(ids))
        if (found < 0).any():
            raise changed_data()
        return cells.grouping.spread(found)


def _like(known: pd.Index, ids: pd.Series) -> pd.Series:
    """A chunk's ids, in the type that all files together gave them."""
    if is_numeric_dtype(ids.dtype) != is_numeric_dtype(known.dtype):
        return ids.map(level_name) if is_numeric_dtype(ids.dtype) else pd.to_numeric(ids, errors="coerce")
    return pd.to_datetime(ids) if known.dtype.kind == "M" else ids


def changed_data() -> DataError:
    return fault("changed", "data", "The data changed between two readings.", "Fit again once nothing writes to them.")


def needs_all_rows(expression: Expression) -> bool:
    return expression.op in bases.LEARNT or expression.op == "cluster_mean"


class _Informed(Evaluator):
    binder: "InformedBinder"

    def calculate(self, expression: Expression, inputs: list[Array]) -> tuple[Values, Expression]:
        if not needs_all_rows(expression):
            return super().calculate(expression, inputs)
        binder, key = self.binder, write_expression(expression)
        if key not in binder.learnt:
            binder.waiting[key] = (self.name, expression, inputs[0])
            # With no findings, it only keeps this vertex and those computed from it for a later pass.
            raise DataError(key)
        if expression.op == "cluster_mean":
            result = binder.learnt.means[key][binder.cell_places]
            state = result[self.units[expression.plate or ""].first_rows].tolist() if self.learning else None
        else:
            state = list(binder.learnt.states[key])
            result = bases.apply(expression, state, inputs[0])
        self.require_finite(expression, result, inputs)
        return Values(self.name, result), expression.replace(state=state) if self.learning else expression


class InformedBinder(Binder):
    def inform(self, learnt: Constants, cells: Units) -> None:
        self.learnt, self.cells = learnt, cells
        self.waiting: dict[str, tuple[str, Expression, Array]] = {}
        """The operations whose constants are not known yet, each with its vertex and its input."""

    @cached_property
    def cell_places(self) -> Array:
        return self.learnt.places(self.cells)

    def evaluated(
        self, vertex: Vertex, expression: Expression, inputs: Mapping[str, Values]
    ) -> tuple[Values, Expression]:
        evaluate = _Informed(self.plates, inputs, self.units, len(self.rows), self.rows.name, self.learns(vertex))
        evaluate.binder = self
        return evaluate(vertex.name, expression)


class ChunkCoder(InformedBinder, Coder):
    """Codes rows under a settled model, and learns nothing from them."""

    def __init__(self, model: Model, rows: Rows, learnt: Constants, cells: Units) -> None:
        super().__init__(model, rows, Findings(), (), strict=True)
        self.inform(learnt, cells)
        self.read_all()

    def hidden_nesting(self) -> dict[str, list[str]]:
        return {}

    def sized(self, plate: Plate) -> Plate:
        return plate

    def learns(self, vertex: Vertex) -> bool:
        return False

    def check_level(self, vertex: Vertex) -> None:
        """Only the skeleton sees a cluster's rows from all chunks."""


class ChunkReader(ChunkCoder):
    """Takes values as they come, where no settled model covers them."""

    def described(self, vertex: Vertex, values: Values, alone: bool) -> tuple[Values, Fields]:
        return values.as_categories() if vertex.has_levels and values.data.ndim == 1 else values, {}

    def check_known_slots(self) -> None:
        """Left until the values are known to be numbers."""
