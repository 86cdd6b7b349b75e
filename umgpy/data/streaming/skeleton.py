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
from umgpy.data.binding.values import RowName, Values
from umgpy.data.labels import set_labels
from umgpy.data.streaming.chunks import ChunkCoder, PlacedTable, Places
from umgpy.data.streaming.columns import concatenated, taken
from umgpy.errors import DataError, LimitError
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
        others = np.unique(np.concatenate(list(_witnesses(cells, variables, binder.rows.name))).astype(np.intp))
        kept = np.append(cells.firsts, others[cells.firsts[cells.of(others)] != others])
        kept = kept if len(binder.rows) == len(table) else binder.rows.positions[kept]
        names = columns_read(binder.model, table)
        columns = {name: taken(table.series(name), kept) for name in names}
        labels = {name: table.label(name) for name in names}, {name: table.value_labels(name) for name in names}
        return cls(columns, labels, table.places.take(kept))

    @classmethod
    def joined(cls, parts: Sequence["Skeleton"]) -> "Skeleton":
        columns = {name: concatenated(name, [part.columns[name] for part in parts]) for name in parts[0].columns}
        variables = {name: next(filter(None, (part.labels[0][name] for part in parts)), None) for name in columns}
        values = {name: _value_labels(name, parts) for name in columns}
        return cls(columns, (variables, values), Places.joined([part.places for part in parts]))

    def __len__(self) -> int:
        return len(self.places.origin)

    def table(self) -> PlacedTable:
        frame = pd.DataFrame(self.columns, copy=False)
        set_labels(frame, *self.labels)
        return PlacedTable(frame, self.places)


def _witnesses(cells: Grouping, variables: Mapping[str, Values], row_name: RowName) -> Iterator[Any]:
    count = cells.n_members
    yield np.arange(0, count, max(count // _ORDINARY_ROWS, 1))
    yield _any(lambda rows: _leaders(cells, rows) != np.arange(*rows.indices(count)), count)
    for values in variables.values():
        yield _varying(values.data, cells)
        if values.is_numeric:
            yield values.extremes.ends
            yield _between(values.data, values.extremes.low, values.extremes.high)
        else:
            yield _of_each_level(values, row_name)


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


def _of_each_level(values: Values, row_name: RowName) -> Array:
    rows = np.full(len(values.levels) + 1, -1)
    for codes in (values.data[: FIRST_LOOKS[-1]], values.data):
        if (rows[:-1] < 0).any():
            rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    if len(found := rows[rows >= 0]) > MOST_LEVELS:
        used = rows[:-1][rows[:-1] >= 0]
        row = used[np.isnan(values.level_numbers[values.data[used]]).argmax()]  # a stray word, if there is one
        raise LimitError(
            f"{values.name!r} is text or a factor with more than {MOST_LEVELS:,} different values, such as "
            f"{values.levels[values.data[row]][:60]!r} in {row_name(row)}.",
            "Store numbers as numbers, and give an id a plate of its own.",
        )
    return found


def _value_labels(name: str, parts: Sequence[Skeleton]) -> dict[str, str]:
    """Those of all files. A label may be reworded from one to the next, but not move to another code."""
    found: dict[str, str] = {}
    for part in parts:
        own, codes = part.labels[1][name], {label: code for code, label in found.items()}
        for code, label in own.items():
            if found.get(code, label) != label and own.get(other := codes.get(label), label) != label:
                raise DataError(
                    f"In {part.places.origins[0]}, {name!r} codes {label!r} as {code}, but an earlier file as {other}.",
                    "Give all files the same codes.",
                )
        found |= {code: label for code, label in own.items() if code not in found}
    return found
