"""The words and symbols on each mark."""

import itertools
import re
from collections.abc import Collection, Iterable

from umgpy.diagram.marks.estimates import MOST_LISTED, Estimates, signed
from umgpy.diagram.options import Options
from umgpy.diagram.typesetting import Label, Line, words, wrapped
from umgpy.grammar import wording
from umgpy.grammar.base import Reference
from umgpy.grammar.elements import Edge, Plate, Vertex
from umgpy.grammar.families import FAMILIES
from umgpy.grammar.model import Model
from umgpy.grammar.writing import r_name, write_expression
from umgpy.notation.symbols import Symbol, Words, symbols
from umgpy.notation.symbols.symbol import product_of, read_symbol

LONGEST_LINE = 32
LONGEST_ENTRY = 72


def _in_order(entry: Label) -> tuple[str, int, str]:
    symbol = entry[0][0]
    return symbol.base, len("".join(symbol.subscript)), symbol.text


def _lines(texts: Iterable[str]) -> Label:
    """A long value label takes several lines, of which the last has the number."""
    lines: list[Line] = []
    for text in texts:
        part, colon, figure = text.rpartition(": ")
        *first, (last,) = wrapped(part, LONGEST_LINE) or ((words(part),),)
        lines += [*first, (words(last.base + colon + figure),)]
    return tuple(lines)


def _entry(symbol: Symbol, meaning: str) -> Label:
    first, *rest = wrapped(meaning, LONGEST_ENTRY) if len(meaning.strip()) > LONGEST_ENTRY else ((words(meaning),),)
    return ((symbol, words(": "), *first), *rest)


class Wording:
    def __init__(self, model: Model, options: Options, hierarchical: bool) -> None:
        self.model, self.hierarchical = model, hierarchical
        # Readers of a path diagram look for their own variables, and those of a regression for its equation.
        self.style = options.labels or ("symbols" if hierarchical else "labels")
        self.symbols = symbols(model, options.notation, names="columns" if self.style == "names" else self.style)
        self.estimates = Estimates(model, options.values, options.digits)

    def symbol(self, name: str) -> Symbol:
        own, factors = self.symbols.vertex(name), self.symbols.lettering.outline.multiplicands(name)
        if len(factors) > 1 and own.times and any(isinstance(each.base, Words) for each in (own, *own.times)):
            # Side by side, two names would read as one.
            whole = [each for factor in factors for each in (Symbol("×"), self._factor(factor))]
            return product_of(whole[1:])
        return self._factor(name)

    def _factor(self, name: str) -> Symbol:
        vertex = self.model.by_name.get(name)
        if vertex is None or self.hierarchical or self.style == "symbols" or self.model.is_quantity(name):
            return self.symbols.vertex(name)
        stem = self.symbols.lettering.stems[name]
        if vertex.is_latent and len(name) == 1 and stem.base in ("η", "ξ") and not vertex.symbol:
            return Symbol(
                name if name.isascii() and name.isalpha() else Words(name)
            )  # no indices here to confuse it with
        if isinstance(stem.base, Words) and (match := re.fullmatch(r"([A-Za-z])([0-9]*)", stem.base)):
            return stem._replace(base=match[1], subscript=(match[2],) if match[2] else stem.subscript)
        return stem

    def name(self, name: str) -> Label:
        """What stands inside a vertex."""
        symbol = self.symbol(name)
        if isinstance(symbol.base, Words) and len(symbol.base) > LONGEST_LINE and symbol.base.strip():
            *first, (last,) = wrapped(symbol.base, max(LONGEST_LINE * 2 // 3, int(2.5 * len(symbol.base) ** 0.5)))
            return (*first, (symbol._replace(base=last.base),))
        return ((symbol,),)

    def values(self, name: str) -> Label:
        lines = self.estimates.lines(name)
        return _lines([" ".join(lines)] if self.estimates.is_single(name) else lines)

    def coefficient(self, reference: Reference, place: Edge | str | None) -> Label:
        """A number, or a parameter that has no vertex of its own in the picture.

        The place is a path, or the vertex whose variance it is. Anywhere else a value needs its symbol beside it.
        """
        is_path = isinstance(place, Edge) and place.kind == "dependence" and place.slot == "mean"
        if place and (is_path or isinstance(place, str)) and not self.estimates.by_vertex.get(str(reference)):
            derived = self.estimates.derived(reference, place)
            if derived:
                return _lines(derived)
        if not isinstance(reference, str):
            # A fixed value has no standardised twin, and would be misread among those that do.
            hidden = self.estimates.shown == "standardised" and reference
            return () if hidden else ((Symbol(signed(f"{reference:g}")),),)
        lines, symbol = _lines(self.estimates.lines(reference)), self.symbol(reference)
        if not lines:
            return ((symbol,),)
        if not (place is None or self.hierarchical or not self.model.by_name[reference].implicit):
            return lines
        # The arrows into random coefficients run steeply and close together, and have no room for a wide label.
        is_steep = (
            self.hierarchical and isinstance(place, Edge) and is_path and self.model.by_name[place.target].is_latent
        )
        if self.estimates.is_single(reference) and not is_steep:
            return ((symbol, words(" = "), *lines[0]), *lines[1:])
        return ((symbol,), *lines)

    def caption(self, name: str) -> Label:
        plate = self.model.plate_by_name[name]
        index, size, count = self.symbols.index(name), self.symbols.size(name), plate.size or len(plate.items)
        title = words(f"{name}: " if len(name) <= 2 else f"{name} ")  # a short name could be taken for an index
        if count and not plate.within:
            units = f"1, …, {count:,}" if count > 3 else ", ".join("123"[:count])
            return ((title, index, words(f" = {units}")),)
        total = (words(f" ({count:,} in all)"),) if count else ()
        if not self.symbols.indices([name]):  # the plates around it tell its units apart
            return ((words(name), *total),)
        return ((title, index, words(" = 1, …, "), size, *total),)

    def family(self, vertex: Vertex) -> str:
        assert vertex.distribution
        return wording.capitalised(wording.family(vertex.distribution.family))

    def distribution(self, vertex: Vertex) -> Label:
        assert vertex.distribution
        link = vertex.distribution.link
        shown = link not in (None, "identity") and vertex.distribution.family != "categorical"
        symbol = self.symbol(vertex.name)
        subject = () if isinstance(symbol.base, Words) else (symbol, words(" "))
        return ((*subject, Symbol("∼"), words(f" {self.family(vertex)}")), *[(words(f"{link} link"),)] * shown)

    def prior(self, vertex: Vertex) -> Label:
        """A prior with its constants, such as Normal(0, 10)."""
        assert vertex.distribution
        slots = (*FAMILIES[vertex.distribution.family].prior, "variance")
        given = [
            (slot, self.symbol(edge.source).text)
            for slot in slots
            for edge in self.model.edges_into(vertex.name)
            if edge.slot == slot
        ]
        constants = ", ".join(f"variance {text}" if slot == "variance" else text for slot, text in given)
        stated = vertex.distribution
        notes = {
            "on the SD": stated.on_sd,
            "centred": stated.centred,
            "scaled to the data": stated.awaits_data and stated.family not in ("lkj", "dirichlet"),
        }
        lines = [f"{self.family(vertex)}({constants})", *(note for note, holds in notes.items() if holds)]
        return tuple((words(line),) for line in (*lines, *(f"{name}: {text}" for name, text in stated.exceptions)))

    def definition(self, vertex: Vertex, *, always: bool) -> Label:
        """What a computed vertex computes, unless its name says so, as those in a formula do."""
        if vertex.expression is None:
            return ()
        inputs = vertex.expression.names()
        if any(self.model.by_name.get(name, vertex).is_class for name in inputs):
            return ()  # a list of the classes in which it holds would outgrow the picture
        if not always and not vertex.name.isidentifier() and all(name.strip("`") in vertex.name for name in inputs):
            return ()
        stand_ins = {name: f"vertex_{position}_" for position, name in enumerate(inputs)}
        written = write_expression(vertex.expression.substituted(stand_ins)).replace(" * ", " × ").replace(" - ", " − ")
        known = {stand_in: self.symbol(name) for name, stand_in in stand_ins.items()}
        return tuple(
            tuple(known.get(piece) or words(piece) for piece in re.split(r"(vertex_\d+_)", line[0].base))
            for line in wrapped(f"= {written}", 2 * LONGEST_LINE)
        )

    def key(self, shown: Collection[str]) -> list[Label]:
        """What each variable's symbol stands for, where the symbol does not say."""
        entries: list[Label] = []
        contrasts = self.estimates.contrasts()
        for name, column in self.symbols.meanings.items():
            label = wording.gloss(self.model.by_name[name])
            symbol, stem = self.symbol(name), self.symbols.lettering.stems[name]
            spellings = (each.base + "".join(each.subscript) for each in (symbol, stem))
            is_spelt = column.replace("_", "") in spellings or read_symbol(column) == stem
            is_part = stem.superscript in (("W",), ("B",))
            is_said = (
                isinstance(symbol.base, Words) or (is_spelt and not label) or (is_part and self.style != "symbols")
            )
            if name in shown and not is_said:
                meaning = f"{label} ({column})" if label else column
                meaning += f", {contrasts.pop(name)}" if name in contrasts else ""
                entries.append(_entry(symbol, meaning))
        entries = entries[:1] + sorted(entries[1:], key=_in_order) if self.hierarchical else entries
        for name in (name for name in contrasts if name in shown):
            entries.append(_entry(self.symbol(name), contrasts[name]))
        if (items := self.model.item_plate) and len(items.unit_words) <= MOST_LISTED:
            entries += [_entry(Symbol(Words(item)), text) for item, text in items.unit_words]
        for plate in (each for each in self.model.plates if each.units and each.unit_words and each is not items):
            groups = wording.series(wording.units(self.model, plate.name).values(), MOST_LISTED)
            entries += [_entry(Symbol(Words(plate.name)), groups)] * (not self.estimates.owned)
        return entries

    def crossing(self) -> list[str]:
        """Ids that restart in each cluster are easily crossed by mistake, so a crossing of random effects is named."""
        model, holders = self.model, {plate for vertex in self.model.latents for plate in vertex.plates}
        plates = [plate for plate in model.plates if plate.name in holders and len(plate.column) == 1]
        for a, b in itertools.combinations(plates, 2):
            if a.name not in model.enclosing[b.name] and b.name not in model.enclosing[a.name]:
                nested = f"(1 | {r_name(a.column[0])}/{r_name(b.column[0])})"
                return [f"{a.name} and {b.name} are crossed."] + [f"Nesting is written {nested}."] * self._may_nest(
                    a, b
                )
        return []

    def _may_nest(self, a: Plate, b: Plate) -> bool:
        """Not if a variable describes the units of each, or if every pair of units has just one row."""
        model = self.model
        described = {plate for vertex in model.vertices if vertex.is_covariate for plate in vertex.plates}
        rows = max((plate.size or 0 for plate in model.plates), default=0)
        is_overlap = any({a.name, b.name} == set(vertex.plates) for vertex in model.outcomes)
        return not ({a.name, b.name} <= described or is_overlap or rows == (a.size or 0) * (b.size or 0) > 0)
