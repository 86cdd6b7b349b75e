"""Normal rows, condensed to a few made-up rows with the same likelihood.

It reads only the cross-products of each group and pattern of missing values, and their sums in each cell of the
clusters. So a cell and pattern becomes one row at its mean, and one of them is spread out to carry the scatter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from umgpy.arrays import Array
from umgpy.data.binding.tally import Moments
from umgpy.data.bound import Bound, Units, needs_rows
from umgpy.data.streaming.passes import Stream
from umgpy.data.streaming.survey import Sums
from umgpy.grammar.parameters import unit_labels
from umgpy.grammar.system import Column, Feature, System
from umgpy.grouping import Grouping
from umgpy.likelihood.compiler import arrange
from umgpy.likelihood.distinct import distinct
from umgpy.likelihood.matrices import square_root
from umgpy.likelihood.streamed import Unstreamable, numbered, unit_columns

_MOST_ENTRIES = 100_000_000
_MOST_PATTERNS = 50_000


class Condensed(Bound):
    """A product's moments do not follow from its factors', so `columns` holds each feature whole."""

    def feature(self, feature: Feature) -> Array:
        if not feature or (len(feature) == 1 and feature[0].form == "value"):
            return super().feature(feature)
        if repr(feature) not in self.columns:
            raise needs_rows()
        return self.columns[repr(feature)]


def _rows_with(moments: Moments, counts: Array, means: Array) -> tuple[Array, Array, Array]:
    """(rows, variables), each row's place among the cells with these counts and means, and its frequency."""
    gaps, largest, size = means - moments.mean, int(counts.argmax()), len(moments.mean)
    within = moments.scatter - gaps.T * counts @ gaps
    varies = within.diagonal() > 1e-12 * moments.scatter.diagonal()
    # The corners of a simplex
    width = min(moments.count - len(counts), size)
    root = square_root(within * np.outer(varies, varies) / counts[largest])[size - width :] * varies
    places = np.append(np.delete(np.arange(len(counts)), largest), np.full(width + 1, largest))
    rows = means[places]
    rows[-width - 1 :] += np.sqrt(width + 1) * helmert(width + 1).T @ root
    return rows, places, counts[places] / np.bincount(places)[places]


@dataclass(frozen=True, eq=False)
class _ByPattern:
    features: tuple[Feature, ...]
    """The outcomes among them."""
    groups: str | None
    labels: dict[str, tuple[str, ...]]
    origin: Array | None
    """What the cells' sums are measured from. None if there are no clusters."""

    @classmethod
    def of(cls, skeleton: Bound) -> "_ByPattern":
        system, _, groups = arrange(skeleton.model)
        if reason := obstacle(system):
            raise Unstreamable(reason)
        products = [term.feature for term in system.terms if term.feature]
        alone = [*(Column(node.name) for node in system.outcomes), *(column for each in products for column in each)]
        labels = unit_columns(skeleton.model, system) | (
            {groups: unit_labels(skeleton.model, groups)} if groups else {}
        )
        features = tuple(dict.fromkeys([*((column,) for column in alone), *products]))
        origin = np.array([np.nanmedian(skeleton.feature(each)) for each in features])
        return cls(features, groups, labels, origin if len({node.plate for node in system.nodes}) > 1 else None)

    @property
    def coding(self) -> Any:
        return self.features, self.labels

    def __call__(self, bound: Bound, cells: Units) -> Sums:
        bound = numbered(bound, self.labels)
        data = np.array([bound.feature(feature) for feature in self.features])
        gaps, group = np.isnan(data), bound.units[self.groups].codes if self.groups else np.zeros(bound.n_rows, int)
        codes, first = distinct([*(np.packbits(gaps, axis=0) if gaps.any() else ()), group], bound.n_rows)
        self.require_few(len(first), cells.count)
        data[gaps] = 0
        sums = Sums({}, {})
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for row, rows in zip(first, members, strict=True):
            key = ("pattern", int(group[row]), gaps[:, row].tobytes())
            sums.overall[key] = Moments.of_several(own := data[:, rows])
            if self.origin is not None:
                units = Grouping(cells.codes[rows], cells.count)
                sums.by_cell[key] = np.vstack([units.sizes, units.sum(own - self.origin[:, None])])
        return sums

    def require_few(self, patterns: int, cells: int) -> None:
        size = len(self.features) * (len(self.features) + (0 if self.origin is None else cells))
        if patterns > (most := min(max(_MOST_ENTRIES // size, 1), _MOST_PATTERNS)):
            raise Unstreamable(f"its values are missing in more than {most:,} different patterns")

    def rows(self, sums: Sums, key: tuple[Any, ...]) -> tuple[Array, Array, Array, Array]:
        """Made-up rows for one group and pattern, and each one's cell, frequency and group."""
        moments, is_missing = sums.overall[key], np.frombuffer(key[2], dtype=bool)
        cells, counts, means = np.zeros(1, dtype=np.intp), np.array([moments.count]), moments.mean[None]
        if self.origin is not None:
            cells = np.flatnonzero(sums.by_cell[key][0])
            counts = sums.by_cell[key][0, cells]
            means = ((sums.by_cell[key][1:, cells] / counts).T + self.origin) * ~is_missing
        rows, places, frequencies = _rows_with(moments, counts, means)
        return np.where(is_missing, np.nan, rows), cells[places], frequencies, np.full(len(rows), key[1])


def obstacle(system: System) -> str | None:
    """Why the moments of the rows do not decide the likelihood."""
    for term in system.terms:
        if term.feature and (term.source or term.slot != "mean"):
            return (
                f"it has several outcomes, and the variance of {term.target!r} changes with {term.feature[0].vertex!r}"
            )
    return None


def condensed(stream: Stream) -> Condensed:
    skeleton, survey = stream.settle(_ByPattern.of)
    reducer, system = stream.plan.reducer, arrange(skeleton.model)[0]
    assert isinstance(reducer, _ByPattern)
    keys = sorted(key for key in survey.sums.overall if key[0] == "pattern")
    reducer.require_few(len(keys), survey.n_cells)
    parts = zip(*(reducer.rows(survey.sums, key) for key in keys), strict=True)
    data, cells, frequencies, groups = map(np.concatenate, parts)
    columns = {repr(feature): values for feature, values in zip(reducer.features, data.T.copy(), strict=True)}
    # A vertex's own values come last, so that no indicator or basis column of it takes their place.
    alone = sorted((each for each in reducer.features if len(each) == 1), key=lambda each: each[0].form == "value")
    columns |= {feature[0].vertex: columns[repr(feature)] for feature in alone}
    rows, plate = np.arange(len(data)), system.outcomes[-1].plate
    units = {
        name: skeleton.units[name].with_codes(skeleton.units[name].codes[cells]) for name in system.latents_by_plate
    }
    units[plate] = Units.numbered(plate, rows, len(rows))
    if reducer.groups:
        units[reducer.groups] = skeleton.units[reducer.groups].with_codes(groups)
    index = pd.RangeIndex(len(rows))
    return Condensed(skeleton.model, columns, units, rows, index, skeleton.findings, skeleton.losses, frequencies)
