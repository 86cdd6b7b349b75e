"""A model's values, gathered by vertex and written as numbers."""

import itertools
import math
import re
from collections import Counter, defaultdict
from functools import cached_property

from umgpy.diagram.marks.scales import Scales
from umgpy.errors import UmgError
from umgpy.grammar import wording
from umgpy.grammar.base import Reference
from umgpy.grammar.columns import components, fully_coded, term_name
from umgpy.grammar.elements import Edge, Value
from umgpy.grammar.expansion import expand
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import ParameterMap
from umgpy.grammar.rules import require_well_formed
from umgpy.grammar.system import Cell, Node, System, Term

MOST_LISTED = 8
_SELF_EVIDENT = (("0", "1"), ("FALSE", "TRUE"))
_IMPLIED = "1 − P"
_NOTES = {
    "errors": "Standard errors in parentheses.",
    "intervals": "Intervals in brackets.",
    "standardised": "Standardised values.",
}


def signed(text: str) -> str:
    return text.replace("-", "−")


class Estimates:
    def __init__(self, model: Model, shown: str, digits: int) -> None:
        self.model, self.shown, self.digits = model, shown, digits
        values = model.values if shown != "none" else ()
        parameters = _parameters(model) if values else None
        self.cells = {each.name: each.cell for each in (*parameters.free, *parameters.defined)} if parameters else {}
        self.levels = _levels(model, parameters.system) if parameters else {}
        implied = {name for name, cell in self.cells.items() if self.levels.get(cell.name) == _IMPLIED}
        values = tuple(value for value in values if value.name not in implied)
        self.owned = [(self.cells[v.name].vertex if v.name in self.cells else v.name, v) for v in values]
        self.by_vertex: dict[str, list[Value]] = defaultdict(list)
        for owner, value in self.owned:
            if shown != "standardised" or value.standardised is not None:
                self.by_vertex[owner].append(value)

    @cached_property
    def usual_parts(self) -> tuple[str, ...]:
        """The groups or classes that most parameters have a value for. The key names them, once."""
        orders = Counter(tuple(self.part(name, each.name) for each in own) for name, own in self.by_vertex.items())
        usual = [parts for parts, count in orders.most_common() if count > 2 and 1 < len(parts) <= MOST_LISTED]
        return usual[0] if usual and len(self.model.outcomes) > 1 else ()

    @cached_property
    def scales(self) -> dict[str, Scales]:
        """For each group or class."""
        copies: dict[str, dict[str, Value]] = defaultdict(dict)
        for owner, value in self.owned:
            if value.name in self.cells and self.cells[value.name].name != self.stem(owner):
                continue  # it is one level's or one item's, which is no copy of the model
            copies[self.part(owner, value.name) if value.name != owner else ""][owner] = value
        shared = copies.pop("", {})
        if self.shown != "standardised" or len(copies) > MOST_LISTED:
            return {}
        return {part: Scales(self.model, shared | own) for part, own in (copies or {"": {}}).items()}

    def stem(self, vertex: str) -> str:
        """What `tidy()` calls a vertex that has one value."""
        term = self.model.by_name[vertex].term if vertex in self.model.by_name else None
        return vertex if term is None else term_name(self.model, term)

    def part(self, vertex: str, name: str) -> str:
        """What tells one of a vertex's values from the others: a level, a unit or a class."""
        if (cell := self.cells.get(name)) and cell.name in self.levels:
            return ", ".join([self.levels[cell.name], *self.copies(cell, name.removeprefix(cell.name))])
        if name.startswith(f"{(stem := self.stem(vertex))}["):
            return ", ".join(self.copies(cell, name.removeprefix(stem)))
        return ", ".join(re.findall(r"\[(class .*?)\]", name)) or name

    def copies(self, cell: Cell | None, brackets: str) -> list[str]:
        """The words in "[2][class 1]", with a group's value label for its code."""
        known = wording.units(self.model, cell.per_unit) if cell and cell.per_unit else {}
        return [known.get(each, each) for each in re.findall(r"\[(.*?)\](?=\[|$)", brackets)]

    def derived(self, reference: Reference, place: Edge | str) -> list[str]:
        """The standardised values of a fixed or tied coefficient in one of its places."""
        found = {part: scales.standardised(reference, place) for part, scales in self.scales.items()}
        return self.listed({part: self.number(value) for part, value in found.items() if value is not None})

    def listed(self, figures: dict[str, str]) -> list[str]:
        named = tuple(figures) != self.usual_parts
        return [f"{part}: {figure}" if part and named else figure for part, figure in figures.items()]

    def lines(self, vertex: str) -> list[str]:
        """A line for each of a vertex's values, or their range if they are many."""
        values = self.by_vertex.get(vertex, [])
        if self.owned and not values and self.stem(vertex) in self.model.aliased:
            return ["(aliased)"]
        if len(values) > MOST_LISTED:
            low, high = min(map(self.figure, values)), max(map(self.figure, values))
            return [f"{self.number(low)} to {self.number(high)}", f"({len(values):,} values)"]
        if self.is_single(vertex):
            return self.written(values[0])
        return self.listed({self.part(vertex, value.name): " ".join(self.written(value)) for value in values})

    def notes(self) -> list[str]:
        """What a reader needs to be told about the numbers."""
        notes = [_NOTES[self.shown]] if self.shown in _NOTES else []
        return notes + [f"Values from the top: {'; '.join(self.usual_parts)}."] * bool(self.usual_parts)

    def contrasts(self) -> dict[str, str]:
        """By categorical variable, which levels its numbers compare. Without that their signs cannot be read.

        Where no numbers are shown, the value labels of a predictor or of the one outcome.
        """
        model = self.model
        if not self.owned:
            labelled = (v for v in model.vertices if v.level_labels and not (v.is_outcome and model.outcomes[1:]))
            return {v.name: wording.series(wording.levels(model, v.name), MOST_LISTED) for v in labelled}
        compared = [
            v for v in model.outcomes if v.distribution and v.distribution.family in ("bernoulli", "multinomial")
        ]
        for edge in (e for e in model.edges if e.kind == "dependence" and e.source in model.by_name):
            full = fully_coded(model, edge.coding)
            sources = (model.by_name.get(name) for name in components(model, edge.source) if name not in full)
            compared += [v for v in sources if v and not (v.ordered or v.is_latent)]
        words = {v.name: wording.levels(model, v.name) for v in compared}
        return {
            name: f"{each[1] if len(each) == 2 else 'each'} against {each[0]}"
            for name, each in words.items()
            if len(each) > 1 and each not in _SELF_EVIDENT
        }

    def is_single(self, vertex: str) -> bool:
        """Whether it has one value, which needs no word to say whose it is."""
        values = self.by_vertex.get(vertex, ())
        return len(values) == 1 and "[" not in values[0].name.removeprefix(self.stem(vertex))

    def figure(self, value: Value) -> float:
        return value.standardised if self.shown == "standardised" and value.standardised is not None else value.estimate

    def written(self, value: Value) -> list[str]:
        figure = self.number(self.figure(value))
        if self.shown == "errors" and value.se is not None:
            return [figure, f"({self.number(value.se)})"]
        if self.shown == "intervals" and value.low is not None and value.high is not None:
            return [figure, f"[{self.number(value.low)}, {self.number(value.high)}]"]
        return [figure]

    def number(self, value: float) -> str:
        """With the chosen decimals, or more where those would not reach its first digit."""
        size, digits = abs(value), self.digits
        if size >= 1e7 or (1e-10 < size < 1e-5 and digits < 6):
            mantissa, exponent = f"{value:.{max(digits, 1)}e}".split("e")
            return signed(f"{mantissa}e{int(exponent)}")
        if 1e-10 < size < 0.95 * 10**-digits:
            digits = -math.floor(math.log10(size))
        return signed(f"{value:z.{digits}f}")


def _parameters(model: Model) -> ParameterMap | None:
    try:
        require_well_formed(model)
        return ParameterMap(model, expand(model))
    except UmgError:
        return None


def _levels(model: Model, system: System) -> dict[str, str]:
    """By cell, the levels that set it apart from its vertex's other cells: "2" for "factor(dose)2".

    It is _IMPLIED for the first of two probabilities.
    """
    words = _words_by_vertex(model, system)
    found: dict[str, str] = {}
    for own in (own for own in words.values() if len(own) > 1):
        differing = [place for place in itertools.zip_longest(*own.values(), fillvalue="") if len(set(place)) > 1]
        short = [", ".join(each) for each in zip(*differing, strict=True)]
        if len(set(short)) == len(own) and all(short):
            found.update(zip(own, short, strict=True))
    for term in (term for term in system.terms if term.feature and system.node[term.target].is_class):
        found.setdefault(str(term.coefficient), _levels_of(model, system.node[term.target], term)[0])
    return found


def _words_by_vertex(model: Model, system: System) -> dict[str, dict[str, list[str]]]:
    """By parameter vertex and cell, all the levels that the cell belongs to."""
    sizes, of_node = Counter(node.vertex for node in system.latents), dict[str, list[str]]()
    words: dict[str, dict[str, list[str]]] = defaultdict(dict)

    def of_term(term: Term) -> list[str]:
        return [*of_node.get(term.target, ()), *filter(None, _levels_of(model, system.node[term.target], term))]

    for term in reversed(system.terms):  # the components of a many-valued random coefficient
        if term.source and sizes[system.node[term.source].vertex] > 1:
            of_node[term.source] = of_term(term)
    for term in system.terms:
        if isinstance(term.coefficient, str) and system.node[term.target].item is None:
            is_variance = term.slot == "variance" and term.target in of_node
            own = [f"var({' '.join(of_term(term))})"] if is_variance else of_term(term)
            words[system.cell[term.coefficient].vertex].setdefault(term.coefficient, own)
    for first, second, cell, _ in system.covariances:
        ends = [" ".join(of_node[end]) for end in (first, second) if end in of_node]
        if isinstance(cell, str):
            words[system.cell[cell].vertex].setdefault(cell, [f"cov({','.join(ends)})"] if ends[1:] else ends)
    return words


def _levels_of(model: Model, node: Node, term: Term) -> list[str]:
    columns = [wording.levels(model, c.vertex)[c.index] if c.form == "indicator" else c.part for c in term.feature]
    levels = wording.categories(model, node)
    if term.slot == "thresholds" and node.distribution.family == "ordinal" and levels:
        return [wording.threshold(model, node, term.category), *columns]
    if node.distribution.family not in PER_CATEGORY:
        return columns
    if not node.observed:
        return [f"class {levels[term.category]}", *columns]
    if term.slot == "mean":
        return [levels[term.category], *columns]
    return [f"P({levels[term.category]})" if term.category or len(levels) > 2 else _IMPLIED]
