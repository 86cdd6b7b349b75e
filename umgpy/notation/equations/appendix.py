"""What every view ends with: computed vertices, constraints, priors, the estimates not yet shown, and the key."""

import math
from collections.abc import Callable

from umgpy.grammar import wording
from umgpy.grammar.elements import Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.families import FAMILIES, Slot
from umgpy.grammar.parameters import unit_labels
from umgpy.grammar.priors.prior import Prior, parse_prior
from umgpy.grammar.ranges import RANGES, REAL
from umgpy.grammar.system import Kind
from umgpy.grammar.writing import write_expression
from umgpy.notation.equations.distributions import HALF, ONE, normal
from umgpy.notation.equations.tree import (
    Line,
    Prose,
    Row,
    Section,
    call,
    constant,
    equal,
    grouped,
    joined,
    number,
    over,
    raised_to,
    remark,
    total,
)  # fmt: skip
from umgpy.notation.equations.writer import Writer
from umgpy.notation.symbols import Symbol, Words

MAX_COPIES = 12
_NEAREST = "nearest to zero in the data"
_CAUSAL = "The model is structural: each coefficient is read as a causal effect."

_SIGNS = {
    "less": "<", "less_equal": "≤", "greater": ">", "greater_equal": "≥", "equal": "=", "unequal": "≠", "and": "∧",
    "or": "∨",
}  # fmt: skip


def appendix(writer: Writer, key: bool) -> list[Section]:
    return [
        Section("Definitions", _definitions(writer)),
        Section("Constraints", _constraints(writer)),
        Section("Priors", _priors(writer)),
        Section("Estimates", _estimates(writer)),
        Section("Reading", [remark(_CAUSAL)] * (writer.model.badge == "structural")),
        Section("Key", _key(writer) if key else []),
    ]


def typeset(value: float | str | Expression, name: Callable[[str], Row]) -> Row:
    """An expression as mathematics, or as R's text where it has no usual form."""
    if not isinstance(value, Expression):
        return name(value) if isinstance(value, str) else constant(value)
    args = [typeset(arg, name) for arg in value.args]
    match value.op:
        case "identity":
            return args[0]
        case "negate":
            return ("−", *grouped(args[0]))
        case "add":
            return total(args)
        case "subtract":
            return (*args[0], "−", *grouped(args[1]))
        case "multiply" | "interaction":
            return joined(map(grouped, args), "·")
        case "divide":
            return over(*args)
        case "power":
            return raised_to(*args)
        case "sqrt":
            return raised_to(args[0], HALF)
        case "abs":
            return ("|", *args[0], "|")
        case "log" | "log2" | "log10" | "log1p" | "exp":
            return call(value.op, args[0])
        case "text":
            return (Prose(value.text or ""),)
        case "center" | "scale" if value.state:
            centred = total([args[0], number(-value.state[0])])
            return centred if value.op == "center" else over(centred, number(value.state[1]))
        case op if op in _SIGNS:
            return call(Symbol("I"), joined(args, _SIGNS[op]))
    return (Prose(write_expression(value)),)


def _definition(writer: Writer, vertex: Vertex) -> Row:
    """Of a vertex that is computed from data. Nothing where its name, which the key gives, says as much."""
    if not vertex.expression or writer.model.is_quantity(vertex.name):
        return ()
    row = typeset(vertex.expression, lambda name: (writer.symbols.vertex(name),))
    is_call = len(row) == 1 and isinstance(row[0], Prose) and "(" in vertex.name
    return () if is_call else row


def _is_written(writer: Writer, name: str) -> bool:
    """A column that enters only through factor(x), poly(x, 2) and the like stands in no equation itself."""
    model = writer.model
    if not model.by_name[name].is_covariate or model.edges_from(name):
        return name in model.in_use
    return any(_definition(writer, model.by_name[edge.target]) for edge in model.edges_from(name, "assignment"))


def _definitions(writer: Writer) -> list[Line]:
    vertices = (vertex for vertex in writer.model.vertices if not writer.symbols.lettering.joins(vertex))
    lines = [equal((writer.symbols.vertex(v.name),), row) for v in vertices if (row := _definition(writer, v))]
    for cell in writer.system.cells:
        if cell.expression and not writer.factors(cell.name):
            row = typeset(cell.expression, lambda name: (writer.cell(name),))
            lines.append(equal((writer.cell(cell.name),), row + _worked_out(writer, cell.name, cell.expression)))
    return lines


def _worked_out(writer: Writer, name: str, expression: Expression) -> Row:
    """With its parts' estimates, whose symbols stand in no other equation, and then with its own."""
    if name not in writer.values:
        return ()

    def value(part: str) -> Row:
        return writer.show(writer.coefficient(part))

    return ("=", *typeset(expression, lambda part: grouped(value(part))), "=", *value(name))


def _constraints(writer: Writer) -> list[Line]:
    model, symbols, lines = writer.model, writer.symbols, []
    for vertex in model.vertices:
        # An item has its own equation, where its fixed values stand in place.
        # A scaled coefficient's follow from its definition.
        is_said = (model.item_plate and model.item_plate.name in vertex.plates) or vertex.name in symbols.outline.scaled
        for override in () if is_said else vertex.overrides:
            plate = model.plate(vertex.plates[0])
            unit = override.unit if isinstance(override.unit, str) else unit_labels(model, plate.name)[override.unit]
            value = (symbols.vertex(override.to),) if isinstance(override.to, str) else constant(override.to)
            lines.append(equal((symbols.vertex(vertex.name),), (*value, Prose(f" for {plate.name} {unit}"))))
    lines += [Line((), (Prose(f"{name} is redundant, and left out"),)) for name in model.aliased[:MAX_COPIES]]
    for block in model.blocks:
        if block.rotation and block.rotation != "none":
            factors = joined((symbols.vertex(name),) for name in block.vertices)
            lines.append(Line((), (Prose(f"{block.rotation} rotation of "), *factors)))
    return lines


def _priors(writer: Writer) -> list[Line]:
    model, symbols, lines = writer.model, writer.symbols, []
    kinds = {cell.vertex: cell.kind for cell in reversed(writer.system.cells)}
    for vertex in model.vertices:
        if not (stated := vertex.distribution) or stated.family == "lkj":
            continue
        if vertex.has_prior:
            arguments = [row for slot in FAMILIES[stated.family].prior for row in _constants(writer, vertex, slot)]
            shape = Prior(stated.family, (), stated.on_sd, stated.centred, stated.awaits_data)
            lines.append(_prior(symbols.vertex(vertex.name), shape, arguments, kinds.get(vertex.name)))
        for name, text in stated.exceptions:
            plain = name if symbols.cell_of(name) else "var" + name.removeprefix("sd")
            prior = parse_prior(text)._replace(on_sd=plain != name and name.startswith("sd("))
            symbol = symbols.cell(plain) if symbols.cell_of(plain) else Symbol(Words(name))
            lines.append(_prior(symbol, prior, list(map(constant, prior.constants)), kinds.get(vertex.name)))
    for block in (block for block in model.blocks if block.lkj):
        members = call("Corr", *((symbols.vertex(name),) for name in block.vertices))
        variances = [
            model.by_name.get(str(each.coefficient)) for n in block.vertices for each in model.predictor(n, "variance")
        ]
        is_moved = any(each and each.distribution and each.distribution.centred for each in variances)
        law = call("LKJ", constant(block.lkj or 1))
        lines.append(equal(members, law + (",", Prose(f" {_NEAREST}")) * is_moved, "∼"))
    return lines


def _constants(writer: Writer, vertex: Vertex, slot: Slot) -> list[Row]:
    """A slot's value; a Dirichlet's concentration may have one for each category."""

    def reference(value: float | str) -> Row:
        known = writer.model.by_name[value].value if isinstance(value, str) else value
        return (writer.symbols.vertex(str(value)),) if known is None else constant(known)

    addends = writer.model.predictor(vertex.name, slot)
    rows = [reference(each.coefficient) + (reference(each.source) if each.source else ()) for each in addends]
    return rows if slot == "concentration" else [total(rows)]


def _prior(symbol: Symbol, prior: Prior, arguments: list[Row], kind: Kind | None) -> Line:
    left: Row = (symbol,)
    if prior.on_sd:
        left = (symbol._replace(superscript=()),) if symbol.superscript == ("2",) else raised_to(left, HALF)
    if prior.family == "normal":
        law = normal(arguments[0], raised_to(arguments[1], number(2)))
    else:
        law = call(prior.family.title().replace("_", ""), *arguments)
    low, high = RANGES.get(kind or "fixed", REAL)
    is_unbounded = prior.family in ("normal", "student_t")
    notes = [f"truncated at {low:g}" + f" and {high:g}" * (high < math.inf)] * (is_unbounded and low > -math.inf)
    notes += [_NEAREST if kind == "variance" else "at the means of the predictors"] * prior.centred
    notes += ["scaled to the data"] * (prior.awaits_data and is_unbounded)
    return equal(left, (*law, *((",", Prose(" " + ", ".join(notes))) if notes else ())), "∼")


def _estimates(writer: Writer) -> list[Line]:
    """Values that could not stand in place, such as those of each group or class."""
    by_cell: dict[str, list[Row]] = {}
    for name, value in writer.values.items():
        if name not in writer.placed and (cell := writer.symbols.cell_of(name)):
            rows = by_cell.setdefault(cell, [])
            if len(rows) < MAX_COPIES:
                rows.append((writer.symbols.cell(name), "=", *number(value, writer.digits)))
            elif len(rows) == MAX_COPIES:
                rows.append(("…",))
    return [Line(row[:1], row[1:]) for row in map(joined, by_cell.values())]


def _key(writer: Writer) -> list[Line]:
    model, symbols, lines = writer.model, writer.symbols, []
    for name, meaning in symbols.meanings.items():
        vertex, symbol = model.by_name[name], symbols.vertex(name)
        label = f" ({vertex.label})" if wording.gloss(vertex) and symbols.names != "labels" else ""
        words = meaning + label + _coding(writer, vertex)
        if _is_written(writer, name) and not (isinstance(symbol.base, Words) and words == symbol.base):
            lines.append(Line((symbol,), (":", *remark(words).right)))
    items = [node for node in writer.system.outcomes if node.item is not None]
    if items and not writer.one_item_stands_for_all:
        lines += [Line((writer.node(node),), (":", Prose(wording.outcome(model, node)))) for node in items]
    for plate in symbols.outline.indexed_plates:
        size: Row = (symbols.size(plate.name),)
        if plate.size is not None and not plate.within:
            size += ("=", *number(plate.size))
        named = [f"{code} is {word}" for code, word in wording.units(model, plate.name).items() if plate.units]
        counted = (*ONE, ",", "…", ",", *size, *[Prose(f" ({', '.join(named[:MAX_COPIES])})")] * bool(named))
        lines.append(Line((symbols.index(plate.name),), (":", Prose(plate.name + " "), *counted)))
    return lines


def _coding(writer: Writer, vertex: Vertex) -> str:
    labels = wording.levels(writer.model, vertex.name)
    is_binary = vertex.distribution is not None and vertex.distribution.family == "bernoulli"
    if is_binary and vertex.levels and vertex.levels[1:] != ("1",):
        return f", 1 for {labels[-1]}"
    if vertex.is_outcome and vertex.levels and labels and labels != vertex.levels and not is_binary:
        return ", where " + ", ".join(f"{code} is {word}" for code, word in zip(vertex.levels, labels, strict=True))
    columns = writer.symbols.columns_of(vertex.name)
    forms = {column.form for column in columns}
    if forms == {"indicator"}:
        if len(columns) == 1 and writer.symbols.column(columns[0]) == writer.symbols.vertex(vertex.name):
            return f", 1 for {labels[columns[0].index]} and otherwise 0"
        named = [f"{each.part} is {labels[each.index]}" for each in columns if each.part != labels[each.index]]
        return ", with a superscript: 1 for that level and otherwise 0" + f" ({', '.join(named)})" * bool(named)
    return ", as polynomial contrasts" if "contrast" in forms else ""
