"""From a formula's syntax to its graph, before any data have spoken."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from umgpy.data.names import respelt
from umgpy.errors import ArgumentError, LimitError, ModelError, closest, listing
from umgpy.grammar.arguments import Namer
from umgpy.grammar.elements import Coding, Distribution, Edge, Plate, Vertex
from umgpy.grammar.families import WITHOUT_INTERCEPT
from umgpy.grammar.hierarchy import rehung
from umgpy.grammar.model import Model
from umgpy.grammar.parsing import arguments, cluster_ids
from umgpy.grammar.syntax import Misread, Syntax, parse
from umgpy.notation.formula.groups import Bar, Grouping, finest, plates_for, read_bars
from umgpy.notation.formula.options import Correlation, Options
from umgpy.notation.formula.response import other_slots, outcome_vertex, read_response
from umgpy.notation.formula.terms import Term, Terms, read_terms
from umgpy.notation.formula.variables import Variables

MAX_CORRELATED = 100


def formula_graph(formula: str, options: Options, columns: Callable[[], Sequence[str]] | None = None) -> Model:
    """The graph of a formula. `columns` gives the data's names, which only a dot needs."""
    try:
        syntax = parse(formula)
        if syntax.kind != "formula" or len(syntax.args) < 2:
            raise Misread(0, "A formula needs an outcome, then ~, then the predictors.", "As in y ~ x + (1 | g).")
        if (right := syntax.args[1]).is_bar:
            hint = "Write y ~ x + (1 | g)."
            raise Misread(right.operators[0].start_pos or 0, "A random-effects term goes in brackets.", hint)
        return rehung(_Builder(syntax, options, columns).flat_model())
    except Misread as error:
        raise error.within(formula) from None


class _Builder:
    """Gives every coefficient an edge of its own into the outcome; `rehung` then arranges them by level."""

    def __init__(self, syntax: Syntax, options: Options, columns: Callable[[], Sequence[str]] | None) -> None:
        self.syntax, self.options, self.columns = syntax, options, columns
        self.response = read_response(syntax.args[0], options)
        self.has_thresholds = self.response.family in WITHOUT_INTERCEPT
        self.fixed = read_terms(syntax.args[1], self.other_columns, self.has_thresholds)
        self.bars = read_bars(self.fixed.bars)
        self.plates = plates_for(self.groupings())
        names = {plate.name for plate in self.plates.values()}
        self.rows = Plate(
            name=Namer(names).fresh("observation"),
            within=[self.plates[key].name for key in finest(list(self.plates))],
        )
        self.variables = Variables(self.rows.name, self.response.name)
        self.coefficients: dict[str, Vertex] = {}
        self.edges: list[Edge] = []

    def flat_model(self) -> Model:
        fixed = self.terms_of(self.fixed, self.fixed.intercept and not self.has_thresholds)
        random = [self.terms_of(bar.effects, bar.effects.intercept) for bar in self.bars]
        self.add_offsets()
        others = list(other_slots(self.response, self.options, self.variables))
        self.namer = Namer([*self.variables.vertices, self.response.name])
        for term in fixed:
            name = f"{self.response.name}~{self.variables.label(term.variables) or 1}"
            self.add_coefficient(name, term, role="parameter", implicit=True)
        self.require_distinct_effects(random)
        for bar, terms in zip(self.bars, random, strict=True):
            self.add_random(bar, terms)
        outcome = outcome_vertex(self.response, self.options, self.rows.name, self.series(self.options.correlation))
        return Model(
            plates=[*self.plates.values(), self.rows],
            vertices=[
                *self.coefficients.values(),
                *self.variables.vertices.values(),
                outcome,
                *(each for each in others if isinstance(each, Vertex)),
            ],
            edges=[*self.edges, *(each for each in others if isinstance(each, Edge))],
        )

    def other_columns(self, dot: Syntax) -> list[str]:
        """What a dot stands for: every column but the outcome's, the grouping factors and the weights."""
        if self.columns is None:
            raise Misread(dot.start, "A dot stands for the other columns, so it needs data.", "Name the predictors.")
        bars = [part for part in self.syntax.args[1].walk() if part.is_bar]
        spoken_for = [self.syntax.args[0], *(bar.args[-1] for bar in bars)]
        weights = [] if self.options.weights is None else [self.options.weights]
        taken, written = _names_in(*spoken_for), _names_in(self.syntax)
        columns = respelt(self.columns(), [*written, *weights])
        for part in _taken_out(self.syntax.args[1]):
            if part.value not in columns:
                raise Misread(part.start, f"The data have no column {part.value!r}.", closest(part.value, columns))
        return [name for name in columns if name not in taken and name not in weights]

    def groupings(self) -> Iterator[Grouping]:
        """Those of the bar terms; a cluster mean or a series may ask for one more."""
        means = [cluster_ids(part) for part in self.syntax.args[1].walk() if part.is_call("cluster_mean", "ave")]
        # A mean within several ids knows its plate as "a:b", so that is the name which the plate takes.
        joint = {frozenset(ids): Grouping(ids) for ids in means if ids[1:]}
        written = [*(joint.get(bar.grouping.key, bar.grouping) for bar in self.bars), *joint.values()]
        yield from written
        wanted = [ids[0] for ids in means if not ids[1:]]
        if self.options.correlation and self.options.correlation.within:
            wanted.append(self.options.correlation.within)
        names = {plate.name for plate in plates_for(written).values()} if wanted else set()
        yield from (Grouping((name,)) for name in wanted if name and name not in names)

    def terms_of(self, found: Terms, intercept: bool) -> list[Term]:
        """The terms over vertices, the intercept first."""
        used = {name for term in found.terms for name in term.variables}
        vertex = {name: self.variables.read(syntax) for name, syntax in found.variables.items() if name in used}
        terms = [Term(())] if intercept else []
        for term in found.terms:
            coding = term.coding and Coding(
                full=[vertex[name] for name in term.coding.full],
                full_unless=[(vertex[name], [vertex[e] for e in earlier]) for name, earlier in term.coding.full_unless],
            )
            terms.append(Term(tuple(vertex[name] for name in term.variables), coding))
        return terms

    def add_coefficient(self, wanted: str, term: Term, **fields: object) -> str:
        name = self.namer.fresh(wanted)
        self.coefficients[name] = Vertex(name=name, term=term.variables, support="continuous", **fields)
        source, coefficient = (self.variables.product(term.variables), name) if term.variables else (name, 1.0)
        self.edges.append(Edge(source=source, target=self.response.name, coefficient=coefficient, coding=term.coding))
        return name

    def add_offsets(self) -> None:
        sources = (self.variables.read(arguments(call, "x")["x"]) for call in self.fixed.offsets)
        self.edges += [Edge(source=name, target=self.response.name, coefficient=1.0) for name in dict.fromkeys(sources)]

    def add_random(self, bar: Bar, terms: list[Term]) -> None:
        plate = self.plates[bar.grouping.key].name
        if bar.correlated and len(terms) > MAX_CORRELATED:
            raise LimitError(f"{len(terms):,} random effects covary in {plate!r}; the limit is {MAX_CORRELATED}.")
        names = [
            self.add_coefficient(
                f"{self.variables.label(term.variables) or 'Intercept'}|{plate}",
                term,
                plates=plate,
                distribution=Distribution(
                    link="identity", intercept=0.0, uncorrelated=not bar.correlated and self.may_be_many(term)
                ),
            )
            for term in terms
        ]
        if bar.correlated:
            self.edges += [Edge(kind="covariance", source=a, target=b) for a, b in itertools.combinations(names, 2)]

    def may_be_many(self, term: Term) -> bool:
        return bool(term.variables) or self.response.family == "multinomial"

    def require_distinct_effects(self, random: list[list[Term]]) -> None:
        seen = set()
        for bar, terms in zip(self.bars, random, strict=True):
            for term in terms:
                if (key := (bar.grouping.key, frozenset(term.variables))) in seen:
                    name = f"{self.variables.label(term.variables) or 'Intercept'}|{self.plates[key[0]].name}"
                    raise ModelError(
                        f"The formula gives the random effect {name!r} twice. Its two variances cannot be told apart.",
                        "Join the terms, as in (x + z | g), or leave it out of one, as in (x | g) + (0 + z | g).",
                    )
                seen.add(key)

    def series(self, correlation: Correlation | None) -> str | None:
        if correlation is None or correlation.within is not None:
            return correlation.within if correlation else None
        if len(self.rows.within) != 1:
            choices = f", one of {listing(self.rows.within, 'or')}" if self.rows.within else ""
            raise ArgumentError(
                "The formula does not show which rows form one series.",
                f"Name the id column with Correlation(within=...){choices}. Nested factors, (1 | a/b), need none.",
            )
        return self.rows.within[0]


def _names_in(*pieces: Syntax) -> list[str]:
    return [part.value for piece in pieces for part in piece.walk() if part.kind == "name"]


def _taken_out(syntax: Syntax, is_behind_minus: bool = False) -> Iterator[Syntax]:
    """The names that a sum subtracts. No vertex reads them, so nothing else would notice a slip in one."""
    if syntax.kind == "name" and is_behind_minus and syntax.value != ".":
        yield syntax
    elif syntax.kind == "group" or (syntax.kind == "chain" and syntax.value in ("+", "-")):
        for sign, arg in zip(("+", *syntax.operators), syntax.args, strict=True):
            yield from _taken_out(arg, is_behind_minus or sign == "-")
