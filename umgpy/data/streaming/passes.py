"""As many passes over the data as it takes for their skeleton to settle the model.

The first rows suggest a coding, and the first pass reduces under it. Another pass follows only if a later chunk
brought a new level, or if the columns need constants from all rows, such as a mean.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding import bases, no_rows
from umgpy.data.binding.binder import Fields
from umgpy.data.binding.rows import Rows, columns_read
from umgpy.data.binding.table import Findings
from umgpy.data.binding.values import Values
from umgpy.data.bound import Bound, Unheld, Units
from umgpy.data.fingerprint import fingerprint_from
from umgpy.data.streaming.chunks import Constants, InformedBinder, cells_of, changed_data
from umgpy.data.streaming.sources import Progress, Source
from umgpy.data.streaming.survey import Plan, Reducer, Survey
from umgpy.data.streaming.tables import Retyped
from umgpy.data.streaming.tallies import Sketch
from umgpy.errors import DataError
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.findings import raise_errors
from umgpy.grammar.model import Model

_ROWS_IN_A_CELL = 1.2
"""With fewer in the first rows, there are hundreds of thousands of clusters, scattered over the data."""


class Stream:
    """A model and data that are read a chunk at a time."""

    def __init__(self, model: Model, source: Source, listwise: bool, progress: Progress) -> None:
        self.source, self.progress, self.columns = source, progress, columns_read(model)
        self.plan = Plan(model, listwise, Constants())

    def settle(self, reducer_for: Callable[[Bound], Reducer]) -> tuple[Bound, Survey]:
        """The skeleton under the model that all rows settle, and the sums of `plan.reducer`, which suits it."""
        while True:
            with suppress(Retyped):
                return self._settle(reducer_for)
            self.plan = Plan(self.plan.model, self.plan.listwise, Constants())

    def _settle(self, reducer_for: Callable[[Bound], Reducer]) -> tuple[Bound, Survey]:
        first = self.plan.summarise(self.source.first(self.columns))
        self.is_scattered = first.n_cells * _ROWS_IN_A_CELL > first.n_rows
        if not first.waiting:
            with suppress(DataError):
                self._adopt(self._skeleton(first, check_design=False), reducer_for)
        while True:
            used, survey = self.plan, self._read(self.plan)
            if survey.waiting:
                self._learn(survey)
                with suppress(DataError):
                    self._adopt(self._skeleton(survey, check_design=False), reducer_for)
                continue
            skeleton = self._skeleton(survey, check_design=True)
            self._adopt(skeleton, reducer_for)
            if _coding(used) == _coding(self.plan):
                if survey.failure:
                    raise survey.failure
                self.plan, self.known = replace(self.plan, reducer=used.reducer), survey
                return skeleton, survey

    def again(self, reducer: Reducer) -> Survey:
        """Other sums of the same rows."""
        try:
            survey = self._read(replace(self.plan, reducer=reducer))
        except Retyped:
            raise changed_data() from None
        if survey.failure or survey.n_cells != self.known.n_cells or _mark(survey) != _mark(self.known):
            raise changed_data()
        return survey

    def unheld(self, skeleton: Bound) -> Unheld:
        return Unheld(skeleton, self.known.sums.by_cell["rows"], self.fingerprint, self)

    @property
    def fingerprint(self) -> str:
        return _mark(self.known)

    def cell_ids(self, survey: Survey) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(cells_of(self._rows(survey)).ids)

    def _read(self, plan: Plan) -> Survey:
        return self.source.fold(self.columns, plan.summarise, plan.merge, self.progress, self.is_scattered)

    def _adopt(self, skeleton: Bound, reducer_for: Callable[[Bound], Reducer]) -> None:
        self.plan = replace(self.plan, settled=skeleton.model, reducer=reducer_for(skeleton))

    def _rows(self, survey: Survey) -> Rows:
        if survey.skeleton is None:
            raise no_rows(survey.losses, survey.n_read)
        return self.plan.rows_of(survey.skeleton)

    def _skeleton(self, survey: Survey, check_design: bool) -> Bound:
        rows, findings = self._rows(survey), Findings()
        binder = _SkeletonBinder(self.plan, rows, findings, survey)
        binder.read_all()
        if check_design:
            binder.check_design()
        raise_errors(findings, DataError)
        if binder.waiting:
            raise DataError(f"{next(iter(binder.waiting))} cannot be computed from these data.")
        model = binder.settled(values=(), aliased=())
        losses = {name: survey.losses[name] for name in self.columns if survey.losses[name]} | survey.losses
        return Bound(model, binder.columns, binder.units, rows.positions, rows.table.index, tuple(findings), losses)

    def _learn(self, survey: Survey) -> None:
        rows, findings = self._rows(survey), Findings()
        # Faults in the inputs come first, since they leave the constants without a meaning.
        binder = _SkeletonBinder(self.plan, rows, findings, survey)
        binder.read_all()
        raise_errors(findings, DataError)
        states, means, brackets = dict(self.plan.learnt.states), dict(self.plan.learnt.means), {}
        for key, (name, expression) in survey.waiting.items():
            if expression.op == "cluster_mean":
                means[key] = _cluster_means(binder, key, binder.units[expression.plate], survey)
            elif isinstance(sketch := survey.sums.overall.get(("order", key)), Sketch):
                brackets[key] = sketch.brackets(bases.knot_shares(expression))
            else:
                states[key] = _state(expression, name, key, survey.sums.overall)
        cells = self.cell_ids(survey) if means else None
        self.plan = Plan(self.plan.model, self.plan.listwise, Constants(states, means, cells, brackets))


def _cluster_means(binder: InformedBinder, key: str, units: Units, survey: Survey) -> Array:
    """For each cell. A variable that is constant in its clusters has to centre to exactly zero."""
    codes = units.codes[: survey.n_cells]
    if key in binder.waiting and (own := units.grouping.common(binder.waiting[key][2])) is not None:
        return own[codes]
    totals, counts = (np.bincount(codes, survey.sums.by_cell[each]) for each in (("sum", key), "rows"))
    return (totals / counts)[codes]


def _state(expression: Expression, name: str, key: str, sums: Any) -> tuple[float, ...]:
    if (extremes := sums.get(("extremes", f"input of {key}"))) is None:
        raise DataError(f"{key} has no values that are small enough to square.", "Rescale the column.")
    if expression.op == "poly" and extremes.low < extremes.high:
        rule = sums["quadrature", key]
        return bases.recurrence(rule.points, expression.width or 1, name, rule.weights)
    quantiles = ranks.quantiles(bases.knot_shares(expression)) if (ranks := sums.get(("order", key))) else None
    # The extremes give a spline its boundaries, and raise the error for a constant.
    state = bases.learn(expression, np.array([extremes.low, extremes.high]), name, quantiles)
    moments = sums["moments", f"input of {key}"]
    return (float(moments.mean), moments.sd)[: len(state)] if expression.op in ("center", "scale") else state


def _coding(plan: Plan) -> Any:
    if plan.settled is None or plan.reducer is None:
        return None
    return {v.name: (v.levels, v.ordered) for v in plan.settled.vertices if v.levels}, plan.reducer.coding


def _mark(survey: Survey) -> str:
    overall = survey.sums.overall
    return fingerprint_from(sums for key, sums in overall.items() if key[0] == "outcome")


class _SkeletonBinder(InformedBinder):
    """Binds the skeleton, with the figures of all rows wherever it would count or average its own."""

    def __init__(self, plan: Plan, rows: Rows, findings: Findings, survey: Survey) -> None:
        self.survey = survey
        super().__init__(plan.model, rows, findings)
        self.inform(plan.learnt, cells_of(rows))

    def sized(self, plate: Plate) -> Plate:
        return super().sized(plate) if plate.column else plate.replace(size=self.survey.n_rows)

    def described(self, vertex: Vertex, values: Values, alone: bool) -> tuple[Values, Fields]:
        before, overall = len(self.findings), self.survey.sums.overall
        values, fields = super().described(vertex, values, alone)
        if "spread" in fields and (extremes := overall.get(("extremes", vertex.name))):
            self.findings[before:] = [each for each in self.findings[before:] if each.rule != "missing code"]
            if vertex.observed and (vertex.is_outcome or self.uses.get(vertex.name) != "known"):
                self.findings += overall["suspects", vertex.name].findings(values.name)
            fields["spread"] = extremes.spread(overall["moments", vertex.name])
        return values, fields
