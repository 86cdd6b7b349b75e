"""The one sample behind all figures, with its outcome and predictors as columns of numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding import bind, columns_read
from umgpy.data.binding.table import Table
from umgpy.data.bound import Bound
from umgpy.data.names import chosen
from umgpy.errors import ArgumentError, LimitError
from umgpy.grammar.arguments import Namer, names_in, one_name
from umgpy.grammar.builders import observed
from umgpy.grammar.expansion import expand
from umgpy.grammar.expressions import Expression
from umgpy.grammar.model import Model
from umgpy.grammar.parsing import Operand
from umgpy.grammar.system import Feature, feature_name
from umgpy.grammar.writing import r_name
from umgpy.notation.source import as_model
from umgpy.results.explained.columns import feature_expression, over_data

MOST_COLUMNS = 200


class Variable(NamedTuple):
    name: str
    source: Operand
    """A column of the data, or an expression over them."""
    entry: int
    """The position among the user's predictors of the one that it comes from; −1 for the outcome."""
    is_level2: bool = False


class Sample:
    """A formula with all the predictors reads the terms, and picks the rows that are complete."""

    def __init__(self, data: Any, outcome: Any, level1: Any, level2: Any, cluster: Any) -> None:
        first, second = names_in("level1", level1), names_in("level2", level2)
        self.outcome, self.cluster = one_name("outcome", outcome), one_name("cluster", cluster)
        self.entries = names_in("explained_variance", [self.outcome, self.cluster, *first, *second])[2:]
        if not self.entries:
            raise ArgumentError("There is no predictor to explain anything.", "Name some in level1 or level2.")
        table = Table(data, [self.outcome, self.cluster, *self.entries])
        self._columns = set(filter(table.has, [self.outcome, *self.entries]))
        """The entries that are no terms, whatever signs their names hold."""
        frame = table.source
        self.bound = bind(self.regression(self.entries), frame)
        # A copy, since the tables are worked out later, when the user's frame may have changed.
        self.frame = frame[chosen(list(frame.columns), columns_read(self.bound.model))].take(self.bound.rows)
        self.plate = next(plate.name for plate in self.bound.model.plates if plate.column)
        self.clusters = self.bound.units[self.plate].grouping
        self.variables, self.features = self._read_terms(len(first))
        if len(self.features) > MOST_COLUMNS:
            raise LimitError(f"The predictors make {len(self.features):,} columns; the limit is {MOST_COLUMNS}.")

    def regression(self, entries: Sequence[str]) -> Model:
        """The random-intercept model of the outcome on some of the predictors."""
        terms = [f"({self._written(entry)})" for entry in entries]
        formula = f"{self._written(self.outcome)} ~ {' + '.join(['1', *terms])} + (1 | {r_name(self.cluster)})"
        return as_model(formula, settle=False, family="gaussian")

    def _written(self, entry: str) -> str:
        return r_name(entry) if entry in self._columns else entry

    def bind(self, model: Model) -> Bound:
        """A model on exactly these rows, lined up with the user's data."""
        whole = self.bound
        return replace(bind(model, self.frame), rows=whole.rows, index=whole.index, losses=whole.losses)

    def _terms_of(self, entry: str) -> set[frozenset[str]]:
        model = self.regression([entry])
        terms = {frozenset(vertex.term) for vertex in model.parameters if vertex.term is not None}
        has_offset = any(
            e.coefficient == 1 and model.by_name[e.source].role != "parameter" and not model.by_name[e.source].is_latent
            for e in model.edges
        )
        if len(model.latents) > 1 or len(terms) < 2 or frozenset() not in terms or has_offset:
            raise ArgumentError(
                f"{entry!r} is not a predictor.", "Give column names or terms such as 'log(x)' or 'x:z'."
            )
        return terms - {frozenset()}

    def _read_terms(self, n_level1: int) -> tuple[list[Variable], list[Feature]]:
        model, system = self.bound.model, expand(self.bound.model)
        claims = [
            {frozenset([entry])} if entry in model.by_name and entry in self._columns else self._terms_of(entry)
            for entry in self.entries
        ]
        outcome = model.outcomes[0].name
        namer, found = Namer([outcome]), []
        for term in (term for term in system.terms if term.feature):
            made_of = frozenset(column.vertex for column in term.feature)
            entry = min((k for k, own in enumerate(claims) if made_of in own), key=lambda k: len(claims[k]))
            name = namer.fresh(feature_name(term.feature))
            # A product belongs to the level at which it varies, wherever it was listed.
            is_level2 = entry >= n_level1 and len(made_of) == 1 and len(claims[entry]) == 1
            found.append((Variable(name, feature_expression(model, term.feature), entry, is_level2), term.feature))
        found.sort(key=lambda each: each[0].entry)
        return [Variable(outcome, over_data(model, outcome), -1), *(v for v, _ in found)], [f for _, f in found]

    def values(self) -> Array:
        """(variables, rows)"""
        model, columns = self.bound.model, [self.bound.columns[self.variables[0].name]]
        for variable, feature in zip(self.variables[1:], self.features, strict=True):
            if any(column.form in ("contrast", "basis") for column in feature):  # written in another basis
                assert isinstance(variable.source, Expression)
                vertex = observed(
                    variable.name, plate=model.outcomes[0].plates, family="normal", transform=variable.source
                )
                columns.append(self.bind(Model(plates=model.plates, vertices=[vertex])).columns[variable.name])
            else:
                columns.append(self.bound.feature(feature))
        return np.array(columns)
