"""The input's columns by name, its rows by label, and the findings that binding gathers."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.frames import as_frame
from umgpy.data.labels import labels_of_codes, variable_labels
from umgpy.data.names import folded, respelt
from umgpy.errors import DataError, closest, listing
from umgpy.grammar.elements import Vertex
from umgpy.grammar.findings import Finding
from umgpy.grammar.writing import level_name

# What stands between or after words and changes no meaning. The signs in "A-", "<5" and "1 2" do, and are kept.
_SLIPS = re.compile(r"(?<=[^\W\d_])([ _-]+(?=[^\W\d_])|[ .,;]+$)")


def fault(rule: str, where: str, message: str, hint: str = "") -> DataError:
    return DataError(message, hint, [Finding(rule, where, message, hint)])


def own_columns(vertex: Vertex) -> tuple[str, ...]:
    return vertex.transform.names() if vertex.transform else (vertex.column or vertex.name,)


class Findings(list[Finding]):
    """All that is wrong or worth saying, so that one fault does not hide the next."""

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.extend(finding for finding in error.findings if finding not in self)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self)


class Table:
    is_lent = True
    """Whether the user may still change the frame."""

    def __init__(self, data: Any, wanted: Collection[str] | None = None) -> None:
        self.source = as_frame(data, wanted)
        # pandas copies a frame's attrs each time that a column is taken.
        self.frame = pd.DataFrame(self.source, copy=False) if self.source.attrs else self.source
        self.index = self.frame.index
        self.names = self.frame.columns.tolist()
        self.misses = 0
        self._taken: dict[str, pd.Series] = {}

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def positions(self) -> Array:
        return np.arange(len(self))

    @cached_property
    def _exact(self) -> Mapping[str, list[Any]]:
        return _grouped(self.names, str)

    @cached_property
    def _loose(self) -> Mapping[str, list[Any]]:
        return _grouped(self.names, folded)

    def matches(self, name: str) -> list[Any]:
        """The columns of that name; failing those, of that name in another letter case."""
        return self._exact.get(name) or self._loose.get(folded(name), [])

    def has(self, name: str) -> bool:
        return bool(self.matches(name) or self._index_levels(name))

    def _index_levels(self, name: str) -> list[Any]:
        return [level for level in self.index.names if level is not None and folded(level) == folded(name)]

    def sources(self, vertex: Vertex) -> tuple[str, ...]:
        """The columns that give a vertex. Simulated data hold "log(y)" itself, and not the y behind it."""
        own = own_columns(vertex)
        return (vertex.name,) if vertex.transform and self.has(vertex.name) and not all(map(self.has, own)) else own

    def series(self, name: str) -> pd.Series:
        if name not in self._taken:
            self._taken[name] = self._find(name)
        return self._taken[name]

    def substitute(self, name: str, series: pd.Series) -> None:
        """Give these values for a column from now on. The frame is left as it is."""
        self._taken[name] = series

    def _find(self, name: str) -> pd.Series:
        matches = self.matches(name)
        if len(matches) == 1:
            return self.frame[matches[0]]
        if matches:
            message = f"{name!r} could mean any of the columns {listing(matches)}."
            raise fault("column", name, message, "Rename or remove all but one of them.")
        if levels := self._index_levels(name):
            return pd.Series(self.index.get_level_values(self.index.names.index(name if name in levels else levels[0])))
        self.misses += 1
        # Searching for near names is slow, and after this many the cause is not a typing slip.
        raise fault(
            "column", name, f"The data have no column {name!r}.", closest(name, self.names) if self.misses < 20 else ""
        )

    def respelt(self, names: Collection[str]) -> pd.DataFrame:
        """The frame, with the columns that these names mean called by them."""
        for name in filter(self.matches, names):
            self.series(name)  # raises if it could mean several
        return self.source.set_axis(respelt(self.names, names), axis=1)

    def label(self, name: str) -> str | None:
        labels = variable_labels(self.source)
        found = labels.get(matches[0]) if labels and (matches := self.matches(name)) else None
        return str(found) if found else None

    def value_labels(self, name: str) -> Mapping[str, str]:
        found = labels_of_codes(self.source, matches[0]) if (matches := self.matches(name)) else {}
        return {level_name(code): str(text) for code, text in found.items()}

    def row_name(self, position: int) -> str:
        """A row as its owner would look for it."""
        label = self.index[position]
        if isinstance(self.index, pd.RangeIndex) and label == position:
            return f"row {position} (counting from 0)"
        return f"row {str(label)[:60]} (position {position})"


def spelt_alike(labels: Iterable[Any]) -> list[Any]:
    """The first labels that differ only in how they are typed, if any do."""
    groups = _grouped(labels, lambda label: _SLIPS.sub("", folded(label)))
    return next((alike for alike in groups.values() if len(alike) > 1), [])


def _grouped(names: Iterable[Any], key: Any) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups
