"""Rows that a model has not seen, coded with the levels and constants that it learnt before."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from umgpy.data.binding.bases import LEARNT
from umgpy.data.binding.binder import Binder, Fields
from umgpy.data.binding.outcomes import check_known_slots, checked_numbers
from umgpy.data.binding.predictors import conformed, describe_predictor, require_finite
from umgpy.data.binding.reshaping import is_long, pivoted, read_rows
from umgpy.data.binding.respelling import respell
from umgpy.data.binding.rows import (
    Rows,
    columns_of,
    columns_read,
    complete_rows,
    data_vertices,
    item_names,
    required_columns,
    with_missing_ids_as_new,
)
from umgpy.data.binding.table import Findings, Table
from umgpy.data.binding.values import Values, read_values
from umgpy.data.bound import Bound
from umgpy.errors import DataError
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.findings import Finding, raise_errors
from umgpy.grammar.model import Model


def bind_new(
    model: Model, data: Any, *, need_outcomes: bool = False, mean_only: bool = False, ids: Iterable[pd.DataFrame] = ()
) -> Bound:
    """Code other rows as `bind` coded those that gave `model` its levels, centres, scales and knots.

    What the model has not learnt yet is learnt from these rows, and `Bound.model` holds it. Rows with a missing
    predictor are left out (see `Bound.rows`). Clusters may be new: match them by `Units.labels`, which are spelt as
    the fit's `ids` where they mean the same.

    Unless `need_outcomes`, an outcome that is absent or unreadable is NaN, a plate whose id column is absent has no
    entry in `Bound.units`, and rows with a missing id form one new unit. With `mean_only`, variables that reach no
    mean (weights, trials, times, predictors of a variance) may be absent too, and then count as 1 or the first level.
    """
    table, findings = Table(data, columns_read(model)), Findings()
    respell(model, table, {name: column for each in ids for name, column in each.items()})
    beside = (_beside_the_mean(model) if mean_only else set()) | (model.by_name.keys() - model.in_use)
    read = {vertex.name: columns_of(model, vertex, table) for vertex in data_vertices(model)}
    spare = {name for name in read if name in beside and not all(map(table.has, read[name]))}
    outcomes = {name for vertex in model.outcomes for name in read[vertex.name]}
    required = {name for v in data_vertices(model) if not (v.is_outcome or v.name in spare) for name in read[v.name]}
    if need_outcomes or is_long(model):
        required |= {column for plate in model.plates for column in plate.column}
    optional = set(columns_read(model, table)) - required - (outcomes if need_outcomes else set())
    rows = read_rows(model, table, findings, optional | (set() if need_outcomes else outcomes - required))
    raise_errors(findings, DataError)
    if need_outcomes:
        required |= required_columns(model, table, listwise=False) - optional
    rows, losses = complete_rows(rows, required, outcomes if need_outcomes else ())
    rows = pivoted(model, rows, item_names(model)) if is_long(model) else with_missing_ids_as_new(rows)
    coder = Coder(model, rows, findings, spare, need_outcomes)
    coder.read_all()
    raise_errors(findings, DataError)
    is_untouched = not coder.changes and all(coder.plates[plate.name] is plate for plate in model.plates)
    settled = model if is_untouched else coder.settled()
    return Bound(
        settled, coder.columns, coder.units, rows.positions, table.index, tuple(findings), losses, sources=rows.sources
    )


def _beside_the_mean(model: Model) -> set[str]:
    reaching = {vertex.name for vertex in model.outcomes} | {e.source for e in model.edges if e.kind == "mixing"}
    for vertex in reversed(model.parents_first):
        if vertex.name in reaching:
            edges = (*model.edges_into(vertex.name), *model.edges_into(vertex.name, "assignment"))
            reaching.update(
                str(end) for edge in edges if edge.slot == "mean" for end in (edge.source, edge.coefficient)
            )
    return set(model.by_name) - reaching


class Coder(Binder):
    """A binder that learns only what the model lacks, and does not ask that the rows could be fitted."""

    def __init__(self, model: Model, rows: Rows, findings: Findings, spare: Collection[str], strict: bool) -> None:
        super().__init__(model, rows, findings)
        self.spare, self.strict = spare, strict

    def hidden_nesting(self) -> dict[str, list[str]]:
        return super().hidden_nesting() if all(plate.size is None for plate in self.model.plates) else {}

    def sized(self, plate: Plate) -> Plate:
        lacks_labels = plate.units is None and any(plate.name in each.plates for each in self.model.parameters)
        return super().sized(plate) if plate.size is None or (lacks_labels and not plate.items) else plate

    def learns(self, vertex: Vertex) -> bool:
        if not len(self.rows):
            return False
        expression = vertex.expression or vertex.transform
        if expression and any(part.op in LEARNT and part.state is None for part in expression.walk()):
            return True
        if vertex.has_levels:
            return not (vertex.levels or vertex.item_levels) or not vertex.level_stated
        return not vertex.is_outcome and (vertex.support is None or not vertex.level_stated)

    def described(self, vertex: Vertex, values: Values, alone: bool) -> tuple[Values, Fields]:
        if vertex.has_levels and vertex.levels:
            hint = "The model has no estimate for a level that it has not seen."
            values = conformed(values, vertex.levels, self.rows.name, hint)
            return replace(values, kind="ordered") if vertex.ordered else values, {}
        if vertex.is_outcome and vertex.has_levels:
            return super().described(vertex, values, alone)
        if not vertex.is_outcome and self.learns(vertex):
            use = self.uses.get(vertex.name, "input")
            return describe_predictor(vertex, values, use, self.rows.name, self.findings, must_vary=False)
        values = values.as_numbers(self.rows.name)
        require_finite(values, self.rows.name)
        return checked_numbers(vertex, values, self.rows.name) if vertex.is_outcome else values, {}

    def two_valued(self, vertices: Mapping[str, Vertex]) -> Iterator[str]:
        """Only rows that are to be fitted can make a term of a variance function idle."""
        return iter(())

    def check_level(self, vertex: Vertex) -> None:
        """A prediction may well ask what would happen if a cluster's variable took another value."""
        if self.strict:
            super().check_level(vertex)

    def check_known_slots(self) -> None:
        unchecked = () if self.strict else {vertex.name for vertex in self.model.outcomes}
        check_known_slots(self.model, {k: v for k, v in self.known.items() if k not in unchecked}, self.rows.name)

    def read_observed(self, vertex: Vertex) -> None:
        if vertex.name in self.spare:
            levels = vertex.levels or ()
            first = Values(vertex.name, np.zeros(len(self.rows), dtype=np.intp), "declared", levels)
            self.keep(vertex, first if levels else Values(vertex.name, np.ones(len(self.rows))))
        elif self.strict or not vertex.is_outcome:
            super().read_observed(vertex)
        else:
            with Findings().gathering():
                super().read_observed(vertex)
            if vertex.name not in self.known:
                self.known[vertex.name] = self.absent(vertex.name)
                self.columns[vertex.name] = self.known[vertex.name].data
                if self.learns(vertex) and _is_binary(vertex):
                    self.changes[vertex.name] = {"levels": _binary_levels(vertex)}

    def read_items(self, vertex: Vertex, items: Mapping[str, Values]) -> None:
        names = self.plates[self.model.item_plate.name] if self.model.item_plate else None
        every = (names.items or names.units or ()) if names else ()
        if not self.learns(vertex) or all(name in items and not items[name].missing().all() for name in every):
            super().read_items(vertex, items)
        elif _is_binary(vertex):
            self.changes[vertex.name] = {"levels": _binary_levels(vertex)}
        self.columns |= {name: self.absent(name).data for name in every if name not in self.columns}

    def read_computed(self, vertex: Vertex, expression: Expression) -> None:
        lacking = [part.plate for part in expression.walk() if part.plate and part.plate not in self.units]
        if lacking and self.rows.table.has(vertex.name):
            given = read_values(vertex.name, self.rows.table.series(vertex.name), {})
            self.keep(vertex, given.take(self.rows.positions))
            return
        if lacking:
            message = f"The data have no ids for {lacking[0]!r}, so {vertex.name!r} is that of an average {lacking[0]}."
            hint = f"Add the id column, or a column named {vertex.name!r}."
            self.findings.append(Finding("column", vertex.name, message, hint, "note"))
        super().read_computed(vertex, expression)


def _is_binary(vertex: Vertex) -> bool:
    return vertex.distribution is not None and vertex.distribution.family == "bernoulli"


def _binary_levels(vertex: Vertex) -> tuple[str, str]:
    """For an outcome that no data have shown."""
    event = (vertex.distribution.event if vertex.distribution else None) or "1"
    return {"1": "0", "0": "1", "TRUE": "FALSE", "FALSE": "TRUE"}.get(event, f"not {event}"), event
