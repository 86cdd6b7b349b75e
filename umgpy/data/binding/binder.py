"""One pass over a model's variables that learns all that the data settle."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding import design
from umgpy.data.binding.evaluation import Evaluator, computed_from_data, constants, learnt_constants
from umgpy.data.binding.outcomes import check_known_slots, describe_outcome, is_two_valued
from umgpy.data.binding.predictors import describe_predictor, require_finite, uses
from umgpy.data.binding.rows import Rows, at_own_level, data_vertices, item_names
from umgpy.data.binding.table import Findings, fault
from umgpy.data.binding.values import Values
from umgpy.data.names import folded
from umgpy.errors import listing
from umgpy.grammar.columns import count_columns
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.hierarchy import joint_support
from umgpy.grammar.model import Model
from umgpy.grammar.settle import Facts, nested, settle
from umgpy.grammar.writing import r_name

Fields = dict[str, Any]


def _in_words(name: str, expression: Expression, label: Callable[[str], str | None]) -> str | None:
    """What is computed from labelled variables, as in log(Weekly pay). A name of the user's own choosing is kept."""
    if expression.op in ("factor", "identity") and isinstance(inner := expression.args[0], str):
        return label(inner)
    words = {r_name(each): word for each in expression.names() if (word := label(each))}
    if not words or name.isidentifier() or expression.op == "interaction":
        return None
    text = re.sub(r'"[^"]*"|`[^`]*`|[\w.]+\(?', lambda token: words.get(token[0], token[0]), name)
    return None if text == name else text


class Binder:
    def __init__(self, model: Model, rows: Rows, findings: Findings) -> None:
        self.model, self.rows, self.findings = model, rows, findings
        self.units = rows.units(model)
        self.nested_in = self.hidden_nesting()
        if self.nested_in:
            self.model = nested(model, self.nested_in)
            self.units = rows.units(self.model)
        self.plates = {plate.name: self.sized(plate) for plate in self.model.plates}
        self.uses = uses(model)
        self.known = constants(model, len(rows))
        self.columns: dict[str, Array] = {}
        self.changes: dict[str, Fields] = {}

    def hidden_nesting(self) -> dict[str, list[str]]:
        return design.hidden_nesting(self.model, self.units)

    def learns(self, vertex: Vertex) -> bool:
        """Whether a vertex's levels and constants come from these rows."""
        return True

    def sized(self, plate: Plate) -> Plate:
        if plate is self.model.item_plate:
            names = plate.items or tuple(self.rows.items)
            return plate.replace(size=len(names), units=None if plate.items else names, unit_words=self.words(plate))
        if plate.name not in self.units:
            return plate
        units = self.units[plate.name]
        parts = (part for vertex in self.model.vertices if vertex.expression for part in vertex.expression.walk())
        is_named = design.holds_parameters(self.model, plate.name) or any(part.plate == plate.name for part in parts)
        # An earlier data set's words for its clusters say nothing of these.
        words = self.words(plate if is_named or plate.items else plate.replace(unit_words=()))
        return plate.replace(size=units.count, units=units.labels if is_named else None, unit_words=words)

    def words(self, plate: Plate) -> list[tuple[str, str]]:
        """The labels of a plate's item columns, or of the ids that occur."""
        table, stated = self.rows.table, dict(plate.unit_words)
        if plate.items:
            return [(name, word) for name in plate.items if (word := stated.get(name) or table.label(name))]
        if len(plate.column) != 1 or not (words := {**table.value_labels(plate.column[0]), **stated}):
            return []
        ids = self.rows.items if plate is self.model.item_plate else self.units[plate.name].ids[plate.column[0]]
        return [(code, words[code]) for code in dict.fromkeys(map(str, ids)) if code in words]

    def read_all(self) -> None:
        """Code every variable that could be read. A fault in one does not stop the others."""
        item_plate = self.model.item_plate
        # Splines are wide before they meet data, so a product that is too wide is refused before they are computed.
        if any(vertex.expression and vertex.expression.width for vertex in self.model.vertices):
            for vertex in self.model.vertices:
                count_columns(self.model, vertex.name, None)
        for vertex in data_vertices(self.model):
            with self.findings.gathering():
                if item_plate and item_plate.name in vertex.plates:
                    self.read_items(vertex, self.rows.responses(item_plate))
                else:
                    self.read_observed(vertex)
        for vertex, expression in computed_from_data(self.model):
            if all(name in self.known for name in expression.names()):
                with self.findings.gathering():
                    self.read_computed(vertex, expression)
        with self.findings.gathering():
            self.check_known_slots()

    def check_known_slots(self) -> None:
        check_known_slots(self.model, self.known, self.rows.name)

    def evaluated(
        self, vertex: Vertex, expression: Expression, inputs: Mapping[str, Values]
    ) -> tuple[Values, Expression]:
        evaluate = Evaluator(self.plates, inputs, self.units, len(self.rows), self.rows.name, self.learns(vertex))
        return evaluate(vertex.name, expression)

    def read_observed(self, vertex: Vertex) -> None:
        sources = self.rows.table.sources(vertex)
        if not all(name in self.rows.columns for name in sources):
            return
        if vertex.transform and sources == vertex.transform.names():
            for name in sources:
                require_finite(self.rows.columns[name], self.rows.name)
            values, transform = self.evaluated(vertex, vertex.transform, self.rows.columns)
            label = vertex.label or _in_words(vertex.name, transform, self.rows.table.label)
            self.keep(vertex, values, transform=transform, label=label)
        else:
            self.keep(vertex, self.rows.columns[sources[0]], label=vertex.label or self.label(vertex, sources[0]))
        self.check_level(vertex)

    def label(self, vertex: Vertex, column: str) -> str | None:
        """A dummy stays a number, and so has no levels to carry its value labels."""
        label, values = self.rows.table.label(column), self.rows.columns[column]
        is_number = self.uses.get(vertex.name) == "predictor" and vertex.is_covariate and not vertex.has_levels
        one = values.labels.get("1") if is_number and values.is_numeric and self.learns(vertex) else None
        if one and folded(one) != folded(label or column) and np.isin(values.data, (0, 1)).all():
            return f"{label or column} (1 = {one})"
        return label

    def check_level(self, vertex: Vertex) -> None:
        if vertex.level_stated:
            self.columns[vertex.name] = at_own_level(vertex, self.columns[vertex.name], self.units, self.rows)

    def read_computed(self, vertex: Vertex, expression: Expression) -> None:
        values, learnt = self.evaluated(vertex, expression, self.inputs(vertex, expression))
        label = _in_words(vertex.name, expression, lambda name: self.changes.get(name, {}).get("label"))
        self.keep(vertex, values, expression=learnt, label=vertex.label or label)
        if self.learns(vertex):
            self.findings += learnt_constants(vertex.name, learnt)

    def inputs(self, vertex: Vertex, expression: Expression) -> Mapping[str, Values]:
        """A variance function may compute with a factor of two levels, as the indicator of the second."""
        inputs = {name: self.known[name] for name in expression.names()}
        slots = {edge.slot for edge in self.model.edges_from(vertex.name)}
        if slots != {"variance"} or expression.op not in ("multiply", "power"):
            return inputs
        return {name: Values(name, each.floats()) if len(each.levels) == 2 else each for name, each in inputs.items()}

    def keep(self, vertex: Vertex, values: Values, **more: Any) -> None:
        values, fields = self.described(vertex, values, alone=len(self.model.outcomes) == 1)
        self.known[vertex.name], self.columns[vertex.name] = values, values.floats()
        if self.learns(vertex):
            self.changes[vertex.name] = fields | more

    def described(self, vertex: Vertex, values: Values, alone: bool) -> tuple[Values, Fields]:
        if vertex.is_outcome:
            return describe_outcome(vertex, values, self.rows.name, self.findings, alone)
        return describe_predictor(vertex, values, self.uses.get(vertex.name, "input"), self.rows.name, self.findings)

    def read_items(self, vertex: Vertex, items: Mapping[str, Values]) -> None:
        others = (self.model.by_name[name] for name in items if name in self.model.by_name and name != vertex.name)
        if clash := [other.name for other in others if other.role != "parameter"]:
            raise fault("items", vertex.name, f"The item {listing(clash)} has the name of a vertex.", "Rename one.")
        earlier = dict(zip(item_names(self.model), vertex.item_levels or (), strict=False))
        worded = dict(zip(earlier, vertex.item_level_labels or (), strict=False))
        levels, words = [], []
        for name, values in items.items():
            with self.findings.gathering():
                own = vertex.replace(levels=earlier[name], level_labels=worded.get(name)) if name in earlier else vertex
                coded, fields = self.described(own, values, alone=False)
                self.columns[name] = coded.floats()
                levels.append(list(coded.levels))
                words.append(list(fields.get("level_labels") or coded.levels))
        if self.learns(vertex):
            found: Fields = {"item_levels": levels, "item_level_labels": None if words == levels else words}
            self.changes[vertex.name] = found if vertex.has_levels else {"support": vertex.support or "continuous"}

    def settled(self, **others: Any) -> Model:
        """The model with all that was learnt, and with `others` as further fields."""
        model = self.model
        vertices = {v.name: v.replace(**self.changes[v.name]) if v.name in self.changes else v for v in model.vertices}
        for vertex in model.vertices:
            if vertex.expression and vertex.expression.op == "interaction":
                parts = (vertices[name] for name in vertex.expression.names())
                vertices[vertex.name] = vertex.replace(support=joint_support(parts))
        facts = Facts(dict(self.constant_in()), self.nested_in, set(self.two_valued(vertices)))
        model = settle(model.replace(vertices=[*vertices.values()], plates=[*self.plates.values()], **others), facts)
        for name in vertices.keys() - model.by_name.keys():
            self.columns.pop(name, None)
        return model

    def constant_in(self) -> Iterator[tuple[str, list[str]]]:
        for vertex in self.model.vertices:
            if vertex.is_covariate and not vertex.level_stated:
                yield vertex.name, design.constant_in(self.model, vertex, self.columns[vertex.name], self.units)

    def two_valued(self, vertices: Mapping[str, Vertex]) -> Iterator[str]:
        """Of the variables that a variance function computes with."""
        for edge in self.model.edges:
            expression = vertices[edge.source].expression if edge.slot == "variance" else None
            for name in expression.names() if expression else ():
                if name in self.changes and is_two_valued(vertices[name], self.columns[name]):
                    yield name

    def check_design(self) -> None:
        self.findings += design.design_findings(self.model, self.units, self.rows, self.columns)

    def absent(self, name: str) -> Values:
        return Values(name, np.full(len(self.rows), np.nan))
