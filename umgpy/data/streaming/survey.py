"""What is kept of the chunks: a skeleton of real rows, and sums."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding import bases
from umgpy.data.binding.missing_codes import Suspects
from umgpy.data.binding.reshaping import read_rows
from umgpy.data.binding.rows import Rows, analysed_rows
from umgpy.data.binding.table import Findings
from umgpy.data.binding.values import Values
from umgpy.data.bound import Bound, Units
from umgpy.data.fingerprint import outcome_sums
from umgpy.data.streaming.chunks import ChunkCoder, ChunkReader, Constants, PlacedTable, Span, cells_of
from umgpy.data.streaming.skeleton import Skeleton
from umgpy.data.streaming.sources import Chunk
from umgpy.data.streaming.tallies import Quadrature, Ranks, Sketch
from umgpy.errors import DataError
from umgpy.grammar.findings import raise_errors
from umgpy.grammar.model import Model
from umgpy.grouping import Grouping


class Sums(NamedTuple):
    by_cell: dict[Any, Array]
    """With the cells on the last axis."""
    overall: dict[tuple[Any, ...], Any]
    """Anything that adds."""


class Reducer(Protocol):
    """What a likelihood wants of each chunk."""

    @property
    def coding(self) -> Any:
        """Equal for two reducers if the sums of one serve for the other."""

    def __call__(self, bound: Bound, cells: Units) -> Sums:
        """Among them may be ("moments", vertex), which then need no pass of their own."""


@dataclass(frozen=True, eq=False)
class Survey:
    n_read: int
    n_rows: int
    losses: Counter[str]
    sums: Sums = field(default_factory=lambda: Sums({}, {}))
    skeleton: Skeleton | None = None
    """None if no row is analysed."""
    n_cells: int = 0
    waiting: Mapping[str, Any] = field(default_factory=dict)
    """The vertex and expression of each constant that the sums are for."""
    failure: DataError | None = None
    """Why some chunk could not be coded. The reducer's sums then lack its rows."""

    def __len__(self) -> int:
        """Roughly its size, in numbers."""
        held = len(self.skeleton) * (len(self.skeleton.columns) + 2) if self.skeleton else 0
        return held + sum(each.size for each in self.sums.by_cell.values()) + 1000 * len(self.sums.overall)


@dataclass(frozen=True, eq=False)
class Plan:
    """One pass over the data."""

    model: Model
    listwise: bool
    learnt: Constants
    settled: Model | None = None
    """The model as the rows seen so far settle it."""
    reducer: Reducer | None = None

    def rows(self, chunk: Chunk) -> tuple[Rows, dict[str, int]]:
        findings = Findings()
        everything = read_rows(self.model, PlacedTable(chunk.frame, Span(chunk.origin, chunk.start)), findings)
        raise_errors([replace(each, message=f"In {chunk.origin}: {each.message}") for each in findings], DataError)
        return analysed_rows(self.model, everything, self.listwise)

    def coded(self, rows: Rows, cells: Units) -> ChunkCoder:
        assert self.settled is not None
        coder = ChunkCoder(self.settled, rows, self.learnt, cells)
        raise_errors(coder.findings, DataError)
        return coder

    def summarise(self, chunk: Chunk) -> Survey:
        rows, losses = self.rows(chunk)
        counts = (len(chunk.frame), len(rows), Counter(losses))
        if not len(rows):
            return Survey(*counts)
        cells = cells_of(rows)
        binder, failure = self._read(rows, cells)
        sums = Sums({"rows": cells.grouping.sizes}, {})
        if self.settled and not failure and not binder.waiting:
            bound = bound_of(binder)
            for name in (vertex.name for vertex in self.model.outcomes):
                sums.overall["outcome", name] = outcome_sums(bound.columns[name], binder.known[name].has_gaps)
            try:
                for own, more in zip(sums, self.reducer(bound, cells) if self.reducer else (), strict=False):
                    own.update(more)
            except DataError as error:
                failure = error
        variables = _variables(binder)
        _add_tallies(sums, binder, variables)
        waiting = {key: (name, expression) for key, (name, expression, _) in binder.waiting.items()}
        return Survey(*counts, sums, Skeleton.of(binder, variables), cells.count, waiting, failure)

    def merge(self, parts: Sequence[Survey]) -> Survey:
        losses = sum((part.losses for part in parts), Counter[str]())
        counts = (sum(part.n_read for part in parts), sum(part.n_rows for part in parts), losses)
        skeletons, parts = [part.skeleton for part in parts if part.skeleton], [part for part in parts if part.skeleton]
        if len(parts) < 2:
            return replace(parts[0], n_read=counts[0], losses=losses) if parts else Survey(*counts)
        rows = self.rows_of(Skeleton.joined(skeletons))
        cells, sums, start = cells_of(rows), Sums({}, {}), 0
        for part, skeleton in zip(parts, skeletons, strict=True):
            _add_sums(sums, part.sums, Grouping(cells.codes[start : start + part.n_cells], cells.count))
            start += len(skeleton)
        waiting = {key: each for part in parts for key, each in part.waiting.items()}
        failure = next((part.failure for part in parts if part.failure), None)
        binder = self._read(rows, cells)[0]
        return Survey(*counts, sums, Skeleton.of(binder, _variables(binder)), cells.count, waiting, failure)

    def rows_of(self, skeleton: Skeleton) -> Rows:
        return read_rows(self.model, skeleton.table(), Findings())

    def _read(self, rows: Rows, cells: Units) -> tuple[ChunkCoder, DataError | None]:
        failure = None
        if self.settled:
            try:
                return self.coded(rows, cells), None
            except DataError as error:
                failure = error
        return ChunkReader(self.settled or self.model, rows, self.learnt, cells), failure


def bound_of(coder: ChunkCoder) -> Bound:
    return Bound(coder.model, coder.columns, coder.units, coder.rows.positions, coder.rows.table.index)


def _variables(binder: ChunkCoder) -> dict[str, Values]:
    """The vertices; the inputs that await their constants; and the columns behind transforms and unread vertices."""
    found = {name: each for name, each in binder.known.items() if name in binder.columns and each.data.ndim == 1}
    found |= {f"input of {key}": Values(key, x) for key, (_, _, x) in binder.waiting.items()}
    seen = {id(each.data) for each in found.values()}
    return found | {f"column {name}": each for name, each in binder.rows.columns.items() if id(each.data) not in seen}


def _add_tallies(sums: Sums, binder: ChunkCoder, variables: Mapping[str, Values]) -> None:
    cells = binder.cells
    for name, values in variables.items():
        is_wanted = values.is_numeric and (name in binder.columns or name.startswith("input of "))
        # Binding the skeleton reports values that are too large.
        if is_wanted and values.extremes.count and values.extremes.can_be_squared:
            sums.overall["extremes", name], sums.overall["suspects", name] = values.extremes, Suspects.of(values)
            sums.overall["moments", name] = sums.overall.get(("moments", name)) or values.moments()
    for key, (_, expression, x) in binder.waiting.items():
        if expression.op == "poly" and ("extremes", f"input of {key}") in sums.overall:
            sums.overall["quadrature", key] = Quadrature.of(x[~np.isnan(x)], (expression.width or 1) + 1)
        elif len(bases.knot_shares(expression)) and len(inside := bases.within_bounds(expression, x)):
            brackets = binder.learnt.brackets.get(key)
            sums.overall["order", key] = Sketch.of(inside) if brackets is None else Ranks.of(inside, brackets)
        elif expression.op == "cluster_mean":
            sums.by_cell["sum", key] = cells.grouping.sum(x)


def _add_sums(whole: Sums, part: Sums, cells: Grouping) -> None:
    for key, values in part.by_cell.items():
        if key not in whole.by_cell:
            whole.by_cell[key] = np.zeros((*values.shape[:-1], cells.count))
        cells.add(whole.by_cell[key], values)
    for key, value in part.overall.items():
        whole.overall[key] = whole.overall[key] + value if key in whole.overall else value
