"""From id columns to the units of each plate, numbered in the order of their labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api import types

from umgpy.arrays import Array
from umgpy.data.binding.table import Table
from umgpy.data.binding.values import declared_categories, factorized, is_dictionary, plain
from umgpy.data.bound import Units
from umgpy.grammar.elements import Plate
from umgpy.grammar.model import Model
from umgpy.grammar.writing import level_name
from umgpy.grouping import Grouping, InRuns, Runs, run_starts


@dataclass(frozen=True, eq=False)
class Ids:
    """An id column: its distinct labels in order, all in use, and each row's position among them (−1 if missing)."""

    grouping: Grouping
    labels: pd.Index
    has_gaps: bool = False

    @classmethod
    def of(cls, codes: Array, labels: pd.Index) -> "Ids":
        """Without the labels that no row has."""
        return _by_run(codes, partial(_used, labels=labels))

    @property
    def codes(self) -> Array:
        return self.grouping.codes

    def take(self, rows: Array) -> "Ids":
        if not isinstance(self.grouping, InRuns) or not len(rows) or (rows[1:] < rows[:-1]).any():
            return Ids.of(self.codes[rows], self.labels)
        starts = rows.searchsorted(self.grouping.runs.starts)
        is_left = np.diff(starts, append=len(rows)) > 0
        return _used(self.grouping.runs.groups.codes[is_left], self.labels).in_runs(starts[is_left], len(rows))

    def in_runs(self, starts: Array, count: int) -> "Ids":
        """For `count` rows, with each of these standing for a run."""
        return replace(self, grouping=InRuns(Runs(starts, self.grouping), count))

    def missing(self) -> Array:
        return self.codes < 0


def _by_run(values: Array, read: Callable[[Array], Ids]) -> Ids:
    """Sorted data need only one value of each run read."""
    starts = run_starts(values)
    return read(values) if starts is None else read(values[starts]).in_runs(starts, len(values))


def _used(codes: Array, labels: pd.Index) -> Ids:
    present = np.zeros(len(labels) + 1, dtype=bool)
    present[codes] = True
    if not present[:-1].all():
        codes, labels = np.append(np.cumsum(present[:-1]) - 1, -1).take(codes), labels[present[:-1]]
    return Ids(Grouping(codes, len(labels)), labels, bool(present[-1]))


def read_ids(name: str, series: pd.Series) -> Ids:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind == "i":
        return _by_run(series.to_numpy(), _whole_numbers)
    if isinstance(dtype, pd.CategoricalDtype) or is_dictionary(dtype):
        codes, labels, _ = declared_categories(series)
        return _tidied(codes, labels, sort=False)
    return _tidied(*factorized(name, series), sort=True)


def _whole_numbers(values: Array) -> Ids:
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    # A table with a place for every number in the range needs no hashing and no sorting.
    if high - low <= 8 * len(values):
        return _used(np.subtract(values, low, dtype=np.intp), pd.RangeIndex(low, high + 1))
    codes, labels = pd.factorize(values, sort=True)
    return Ids(Grouping(codes, len(labels)), pd.Index(labels))


def _tidied(codes: Array, labels: pd.Index, sort: bool) -> Ids:
    """Whole numbers lose their ".0", text loses the spaces around it, and blank text is missing."""
    labels = labels.infer_objects() if labels.dtype == object else labels
    if labels.dtype == object:
        # 1 and "1" are one id, as when the rows come from files that store it differently.
        renumbered, labels = pd.factorize(pd.Index([level_name(plain(label)) for label in labels], dtype="string"))
        codes = np.append(renumbered, -1)[codes]
    if types.is_float_dtype(labels.dtype):
        labels = _without_point_zero(labels.to_numpy(dtype=float, na_value=np.nan))
    elif types.is_string_dtype(labels.dtype) and not _is_trim(labels):
        stripped = labels.str.strip()
        renumbered, labels = pd.factorize(stripped.where(stripped != ""))
        codes = np.append(renumbered, -1)[codes]
    if sort:
        order = labels.argsort()
        rank = np.full(len(labels) + 1, -1)
        rank[order] = np.arange(len(labels))
        codes, labels = rank[codes], labels[order]
    return Ids.of(codes, labels)


def _is_trim(labels: pd.Index) -> bool:
    return bool(((labels.str.strip() == labels) & (labels != "")).all())


def _without_point_zero(numbers: Array) -> pd.Index:
    is_whole = (np.abs(numbers) < 2**62) & (numbers == np.round(numbers))
    if is_whole.all():
        return pd.Index(numbers.astype(np.int64))
    pairs = zip(numbers.tolist(), is_whole.tolist(), strict=True)
    return pd.Index([int(number) if whole else number for number, whole in pairs], dtype=object)


def plate_units(
    model: Model, ids: Mapping[str, Ids], given: Mapping[str, Ids], rows: Array, table: Table
) -> dict[str, Units]:
    """The units of each plate whose ids are at hand. `given` has ids by plate, for those that no column labels."""
    units: dict[str, Units] = {}
    named: dict[str, dict[str, Ids]] = {}
    for plate in model.plates_outermost_first:
        if plate is model.item_plate:
            continue
        around = [name for name in plate.within if name in units]
        outer = {column: each for name in around for column, each in named[name].items()}
        if plate.name not in given and not plate.column:
            codes = table.positions[: len(rows)] if len(rows) <= len(table) else np.arange(len(rows))
            units[plate.name] = Units(Grouping(codes, len(rows)), partial(_row_ids, plate, outer, rows, table.index))
            named[plate.name] = outer
        elif all(column in ids for column in plate.column) and len(around) == len(plate.within):
            own = {plate.name: given[plate.name]} if plate.name in given else {name: ids[name] for name in plate.column}
            parts = [*(units[name].grouping for name in around), *(each.grouping for each in own.values())]
            named[plate.name] = outer | own
            units[plate.name] = units_of(joined(parts), named[plate.name])
    return units


def joined(parts: Sequence[Grouping]) -> Grouping:
    """A group for each combination that occurs, ordered by the first part, then the second, and so on."""
    whole = parts[0]
    for inner in parts[1:]:
        if (owner := inner.common(whole.codes)) is None:
            whole = _by_run(whole.codes * inner.count + inner.codes, _whole_numbers).grouping
        elif (owner[1:] >= owner[:-1]).all():
            whole = inner
        else:
            whole = Grouping(inner.spread(np.argsort(np.argsort(owner, kind="stable"))), inner.count)
    return whole


def units_of(grouping: Grouping, columns: Mapping[str, Ids]) -> Units:
    """Groups in each of which these id columns are constant."""
    return Units(grouping, partial(_unit_ids, grouping, columns))


def _unit_ids(grouping: Grouping, columns: Mapping[str, Ids]) -> pd.DataFrame:
    return pd.DataFrame({name: each.labels.take(each.grouping.of(grouping.firsts)) for name, each in columns.items()})


def _row_ids(plate: Plate, outer: Mapping[str, Ids], rows: Array, index: pd.Index) -> pd.DataFrame:
    around = {name: each.labels.take(each.codes) for name, each in outer.items()}
    return pd.DataFrame(around | {plate.name: index.to_flat_index().take(rows)})
