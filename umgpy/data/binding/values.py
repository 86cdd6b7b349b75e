"""One variable as numbers or as categories, whatever type it was stored in."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from umgpy.arrays import Array
from umgpy.data.binding.table import fault
from umgpy.data.binding.tally import Extremes, Moments
from umgpy.grammar.writing import level_name

Kind = Literal["numbers", "logical", "text", "declared", "ordered", "dates"]
RowName = Callable[[int], str]
TRUTH = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Values:
    name: str
    data: Array
    """Numbers, with NaN where missing; or each row's position among the levels, with −1 where missing."""
    kind: Kind = "numbers"
    levels: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """Words for the values, by their names as levels."""

    @property
    def is_numeric(self) -> bool:
        return self.kind == "numbers"

    def missing(self) -> Array:
        return np.isnan(self.data) if self.is_numeric else self.data < 0

    @property
    def has_gaps(self) -> bool:
        return math.isnan(self._extremes_of_all.low) if self.is_numeric else self.data.min(initial=0) < 0

    @cached_property
    def _extremes_of_all(self) -> Extremes:
        return Extremes.of(self.data)

    @cached_property
    def extremes(self) -> Extremes:
        """Of the numbers that are not missing."""
        if not self.has_gaps:
            return self._extremes_of_all
        found = Extremes.of(self.data[known := np.flatnonzero(~self.missing())])
        return replace(found, ends=tuple(known[list(found.ends)].tolist()))

    def moments(self) -> Moments:
        return Moments.of(self.data[~self.missing()] if self.has_gaps else self.data)

    def take(self, rows: Array) -> "Values":
        return replace(self, data=self.data[rows])

    def floats(self) -> Array:
        """As `Bound.columns` holds it."""
        return self.data if self.is_numeric else np.append(np.arange(len(self.levels)), np.nan)[self.data]

    @cached_property
    def counts(self) -> Array:
        """The rows at each level."""
        return np.bincount(self.data + 1, minlength=len(self.levels) + 1)[1:]

    def used(self) -> list[str]:
        return [level for level, count in zip(self.levels, self.counts.tolist(), strict=True) if count]

    def first_row(self, level: str) -> int:
        return int(np.argmax(self.data == self.levels.index(level)))

    @cached_property
    def level_numbers(self) -> Array:
        """The number that each level spells, or NaN."""
        if set(self.levels) <= set(TRUTH):
            return np.array([level == "TRUE" for level in self.levels], dtype=float)
        spelt = pd.to_numeric(np.array(self.levels, dtype=object), errors="coerce")
        return np.full(len(self.levels), np.nan) if self.kind == "dates" else np.asarray(spelt, dtype=float)

    def as_numbers(self, row_name: RowName, hint: str = "") -> "Values":
        if self.is_numeric:
            return self
        if self.kind == "dates":
            message = f"{self.name!r} holds dates or times, where numbers are needed."
            raise fault("text", self.name, message, "Convert it, say to days since the first date.")
        data = np.append(self.level_numbers, np.nan)[self.data]
        if (strays := np.isnan(data) & (self.data >= 0)).any():
            row = int(np.argmax(strays))
            message = f"{self.name!r} must be numeric, but {row_name(row)} holds {self.levels[self.data[row]][:60]!r}."
            raise fault("text", self.name, message, hint or "Correct it, or make it missing.")
        return Values(self.name, data, labels=self.labels)

    def as_categories(self) -> "Values":
        """Numbers become levels in their numerical order."""
        if not self.is_numeric:
            return self
        codes, distinct = pd.factorize(self.data, sort=True)
        names = [level_name(value) for value in distinct.tolist()]
        return replace(self, data=codes, kind="declared", levels=names).recoded(list(dict.fromkeys(names)))

    def recoded(self, levels: Sequence[str]) -> "Values":
        """The same rows under other levels. Any level left out becomes missing."""
        if list(levels) == list(self.levels):
            return self
        position = {level: place for place, level in enumerate(levels)}
        lookup = np.array([*(position.get(level, -1) for level in self.levels), -1])
        return replace(self, data=lookup[self.data], levels=levels)


def logical(name: str, truth: Array) -> Values:
    """From ones, zeros and NaN."""
    return Values(name, np.where(np.isnan(truth), -1, truth).astype(np.intp), "logical", TRUTH)


def read_values(name: str, series: pd.Series, labels: Mapping[str, str], copy: bool = True) -> Values:
    """As a rule a column's own copy, so that later changes to the frame cannot reach a fit."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return Values(name, series.to_numpy().astype(float, copy=copy), labels=labels)
    if isinstance(dtype, pd.CategoricalDtype) or is_dictionary(dtype):
        codes, distinct, ordered = declared_categories(series)
        names = [level_name(plain(value)).strip() for value in distinct]
        declared = Values(name, codes, "ordered" if ordered else "declared", names, labels)
        return declared.recoded(list(dict.fromkeys(filter(None, names))))
    if types.is_bool_dtype(dtype):
        return logical(name, series.to_numpy(dtype=float, na_value=np.nan))
    if types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype):
        return Values(name, series.to_numpy(dtype=float, na_value=np.nan, copy=True), labels=labels)
    return _read_objects(name, series, labels)


def is_dictionary(dtype: Any) -> bool:
    return hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")


def declared_categories(series: pd.Series) -> tuple[Array, pd.Index, bool]:
    if is_dictionary(series.dtype):
        series = series.array.__arrow_array__().to_pandas()
    return series.array.codes.astype(np.intp), series.dtype.categories, bool(series.dtype.ordered)


def plain(value: Any) -> Any:
    if isinstance(value, bytes):  # as pandas reads the text of SAS files
        return value.decode(errors="backslashreplace")
    return value.item() if isinstance(value, np.number | np.bool_) else value


def factorized(name: str, series: pd.Series) -> tuple[Array, pd.Index]:
    try:
        return pd.factorize(series)
    except (TypeError, NotImplementedError):
        message = f"The column {name!r} holds lists or other structures, not single values."
        raise fault("text", name, message, "Give each value a row or a column of its own.") from None


def _read_objects(name: str, series: pd.Series, labels: Mapping[str, str]) -> Values:
    codes, found = factorized(name, series)
    distinct = [plain(value) for value in found.tolist()]
    if distinct and all(isinstance(value, bool) for value in distinct):
        return logical(name, np.array([*distinct, np.nan], dtype=float)[codes])
    if all(isinstance(value, numbers.Number) and not isinstance(value, complex) for value in distinct):
        return Values(name, np.array([*distinct, np.nan], dtype=float)[codes], labels=labels)
    names = [level_name(value).strip() for value in distinct]
    if all(
        hasattr(value, "isoformat") or hasattr(value, "total_seconds") or hasattr(value, "freq") for value in distinct
    ):
        names = [each.removesuffix(" 00:00:00") for each in names]
        return Values(name, codes, "dates", names).recoded(sorted(set(names)))
    return Values(name, codes, "text", names, labels).recoded(sorted(set(names) - {""}))
