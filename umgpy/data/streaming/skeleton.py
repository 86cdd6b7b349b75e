"""A few real rows that stand for all.

The skeleton has a row of every cell, a row of every level, each column's extremes, and a row that shows each column
to vary within a cell if it does. Whatever binding decides about all rows (levels, nesting, a predictor's plate,
most faults) it decides alike about these, so the ordinary binder serves.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding.rows import columns_read
from umgpy.data.binding.values import Values
from umgpy.data.labels import set_labels
from umgpy.data.streaming.chunks import ChunkCoder, PlacedTable, Places
from umgpy.errors import LimitError
from umgpy.grouping import FIRST_LOOKS, Grouping

MOST_LEVELS = 200_000
_ORDINARY_ROWS = 300


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Its first rows stand for the cells, in their order."""

    columns: Mapping[Any, Any]
    """As the data hold them."""
    labels: tuple[Mapping[str, Any], Mapping[str, Any]]
    """Of the variables, and of their values."""
    places: Places

    @classmethod
    def of(cls, binder: ChunkCoder, variables: Mapping[str, Values]) -> "Skeleton":
        cells, table = binder.cells.grouping, binder.rows.table
        assert isinstance(table, PlacedTable)
        others = np.unique(np.concatenate(list(_witnesses(cells, variables))).astype(np.intp))
        kept = np.append(cells.firsts, others[cells.firsts[cells.of(others)] != others])
        kept = kept if len(binder.rows) == len(table) else binder.rows.positions[kept]
        names = columns_read(binder.model, table)
        columns = {name: _taken(table.series(name), kept) for name in names}
        labels = {name: table.label(name) for name in names}, {name: table.value_labels(name) for name in names}
        return cls(columns, labels, table.places.take(kept))

    @classmethod
    def joined(cls, parts: Sequence["Skeleton"]) -> "Skeleton":
        columns = {name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(columns, parts[0].labels, Places.joined([part.places for part in parts]))

    def __len__(self) -> int:
        return len(self.places.origin)

    def table(self) -> PlacedTable:
        frame = pd.DataFrame(self.columns, copy=False)
        set_labels(frame, *self.labels)
        return PlacedTable(frame, self.places)


def _witnesses(cells: Grouping, variables: Mapping[str, Values]) -> Iterator[Any]:
    count = cells.n_members
    yield np.arange(0, count, max(count // _ORDINARY_ROWS, 1))
    yield _any(lambda rows: _leaders(cells, rows) != np.arange(*rows.indices(count)), count)
    for values in variables.values():
        yield _varying(values.data, cells)
        if values.is_numeric:
            yield values.extremes.ends
            yield _between(values.data, values.extremes.low, values.extremes.high)
        else:
            yield _of_each_level(values)


def _any(test: Callable[[slice], Array], count: int) -> list[int]:
    """A row that passes, if any does. In a skeleton, the rows that share a cell come last."""
    for rows in (
        *(slice(0, stop) for stop in FIRST_LOOKS),
        slice(max(count - FIRST_LOOKS[-1], 0), count),
        slice(0, count),
    ):
        if (passes := test(rows)).any():
            return [rows.start + int(passes.argmax())]
    return []


def _leaders(cells: Grouping, rows: slice) -> Array:
    """The first row of each row's cell."""
    return cells.firsts[cells.of(np.arange(*rows.indices(cells.n_members)))]


def _varying(data: Array, cells: Grouping) -> list[int]:
    if cells.common(data) is not None:
        return []
    return _any(lambda rows: data[rows] != data[_leaders(cells, rows)], len(data))


def _between(data: Array, low: float, high: float) -> list[int]:
    return _any(lambda rows: (data[rows] > low) & (data[rows] < high), len(data))


def _of_each_level(values: Values) -> Array:
    rows = np.full(len(values.levels) + 1, -1)
    for codes in (values.data[: FIRST_LOOKS[-1]], values.data):
        if (rows[:-1] < 0).any():
            rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    if len(found := rows[rows >= 0]) > MOST_LEVELS:
        raise LimitError(
            f"{values.name!r} is text or a factor with more than {MOST_LEVELS:,} different values, such as "
            f"{values.used()[0][:60]!r}.",
            "Store numbers as numbers, and give an id a plate of its own.",
        )
    return found


def _taken(column: pd.Series, rows: Array) -> Any:
    return column.to_numpy()[rows] if _is_numbers(column.dtype) else column.array.take(rows)


def _is_numbers(dtype: Any) -> bool:
    """As NumPy holds them, which spares pandas' checks."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _joined(parts: Sequence[Any]) -> Any:
    """Declared categories stay so, even where each chunk declares only its own."""
    types = [part.dtype for part in parts]
    if all(_is_numbers(each) and each == types[0] for each in types):
        return np.concatenate(parts)
    whole = pd.concat([pd.Series(part, dtype=part.dtype, copy=False) for part in parts], ignore_index=True)
    if isinstance(whole.dtype, pd.CategoricalDtype) or not all(isinstance(t, pd.CategoricalDtype) for t in types):
        return whole
    declared = sorted((each.categories for each in types), key=len, reverse=True)
    levels = declared[0].append(declared[1:]).unique()
    is_sorted = levels.dtype != object and all(each.is_monotonic_increasing for each in declared)
    ordered = all(each.ordered for each in types)
    return whole.astype(pd.CategoricalDtype(levels.sort_values() if is_sorted else levels, ordered))
