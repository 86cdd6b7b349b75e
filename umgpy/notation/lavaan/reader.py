"""Reading lavaan syntax into a table of relations."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, cast

from lark import Lark, Token, Tree, UnexpectedInput

from umgpy.errors import LimitError, ParseError, UmgError, UnsupportedError, closest, listing
from umgpy.grammar.arithmetic import ELEMENTWISE, calculate
from umgpy.grammar.expressions import Expression
from umgpy.grammar.parsing import FUNCTIONS_OF_NUMBERS, as_expression, operand
from umgpy.grammar.syntax import Misread, parse
from umgpy.notation.lavaan.statements import Statement, statements
from umgpy.notation.lavaan.table import (
    MAX_GROUPS,
    Constraint,
    Operator,
    Relation,
    Setting,
    Table,
    require_few_parameters,
)

_GRAMMAR = r"""
start: side OPERATOR side
side: "+"? term ("+" term)*
term: (modifier "*" | initial "?")* (variable | NUMBER)
variable: (NAME | STATED) (":" (NAME | STATED))*
initial: NUMBER | ARITHMETIC
?modifier: NUMBER | NAME | STRING | ARITHMETIC | call
call: FUNCTION argument ("," argument)* ")"
?argument: NUMBER | NAME | STRING | ARITHMETIC | inner
inner: FUNCTION (NUMBER | NAME | STRING) ("," (NUMBER | NAME | STRING))* ")"

OPERATOR: /=[ \t]*~|<~|~~|~|\|/
FUNCTION.2: /[a-z]+\s*\(/
STATED.4: /(factor|I)\(([\w.]+|`[^`\n]+`)\)/
ARITHMETIC.3: /(sqrt|exp|log)?\((?:[^()]|\([^()]*\))*\)|-?[0-9.]+\s*\/\s*[0-9.]+/
NAME: /(?:[^\W\d]|\.(?!\d))[\w.]*|`[^`\n]+`/
NUMBER: /(-\s*)?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
STRING: /"[^"\n]*"|'[^'\n]*'/
%ignore /\s+/
"""

_BEYOND = {
    "~*~": ("Scale factors (~*~) cannot be expressed.", "To free a residual in later groups, write u ~~ c(1, NA)*u."),
    "%": ("Group weights (%) cannot be expressed.", "The likelihood is conditional on the groups."),
    **dict.fromkeys(
        ("<", ">", "<=", ">=", "lower", "upper"),
        (
            "Inequality constraints cannot be expressed.",
            "Fit without it, and if the estimate lies beyond the bound, hold it at the bound with ==.",
        ),
    ),
    "prior": ("prior() is not read.", "Build the model without it, then use with_priors()."),
}
_FUNCTIONS = ("c", "start", "label", "equal", "efa", "rv")


class _Term(NamedTuple):
    name: str
    offset: int
    number: float | None = None
    settings: tuple[Setting, ...] = (Setting(),)
    efa: str | None = None
    slope: str | None = None


def read(syntax: str) -> Table:
    reader = _Reader()
    for statement in statements(syntax):
        reader.read(statement)
    if not reader.table.relations:
        raise ParseError("The syntax relates no variables.", "Write lines such as 'f =~ x1 + x2 + x3' or 'y ~ x'.")
    return reader.table


def merged(first: tuple[Setting, ...], second: tuple[Setting, ...]) -> tuple[Setting, ...] | None:
    """Two things said about one parameter, as in `NA*x + a*x`. None if they contradict each other."""
    count = max(len(first), len(second))
    if {len(first), len(second)} - {1, count}:
        return None
    both = []
    for one, other in zip(first * (count // len(first)), second * (count // len(second)), strict=True):
        fields: list[Any] = [b if a is None or a is False else a for a, b in zip(one, other, strict=True)]
        setting = Setting(*fields)
        if other.value not in (None, setting.value) or other.label not in (None, setting.label):
            return None
        if setting.freed and setting.value is not None:
            return None
        both.append(setting)
    return tuple(both)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


class _Reader:
    statement: Statement

    def __init__(self) -> None:
        self.table = Table()
        self.levels: list[str] = []
        self.seen: dict[object, int] = {}
        self.outside: Statement | None = None

    def fail(self, offset: int | None, message: str, hint: str = "", kind: type[UmgError] = ParseError) -> UmgError:
        return self.statement.error(kind, offset or 0, message, hint)

    def read(self, statement: Statement) -> None:
        self.statement = statement
        operator = statement.operator
        if statement.heading and not operator:
            self.open_block(*statement.heading)
        elif operator is None:
            raise self.fail(0, "This line has no operator.", "Use =~, ~, ~~, <~, := or ==, or join it with a +.")
        elif operator[1] in _BEYOND:
            raise self.fail(operator.start(), *_BEYOND[operator[1]], UnsupportedError)
        elif operator[1] == ":=":
            self.define(operator.start())
        elif operator[1] == "==":
            left, right = self.expression(0, operator.start()), self.expression(operator.end())
            self.table.constraints.append(Constraint(left, right, " ".join(statement.text.split())))
        else:
            self.relate()

    def open_block(self, kind: str, name: str) -> None:
        if kind not in ("level", "group"):
            raise self.fail(0, f"{kind}: blocks are not read.", "For latent classes use mixture().", UnsupportedError)
        opened = self.levels if kind == "level" else self.table.groups
        if not name or name in opened:
            raise self.fail(0, f"Each {kind}: block needs a name of its own.")
        if self.outside or (kind == "group" and self.levels and not opened):
            raise self.fail(0, f"Relations come before the first {kind}: block.", "Put each one inside a block.")
        if kind == "level" and not opened and name.lower() in ("2", "between"):
            raise self.fail(0, "The within level must come first.")
        if kind == "level" and len(opened) == 2:
            raise self.fail(0, "The syntax describes two levels at most.", "Build deeper models from plates.")
        if len(opened) == MAX_GROUPS:
            raise self.fail(0, f"The limit is {MAX_GROUPS} groups.", kind=LimitError)
        if kind == "group":
            self.levels = []
        opened.append(name)

    def expression(self, start: int, end: int | None = None) -> Expression:
        try:
            syntax = parse(self.statement.text[start:end])
            for call in (part for part in syntax.walk() if part.kind == "call"):
                if call.value not in FUNCTIONS_OF_NUMBERS:
                    hint = f"The functions of parameters are {listing(FUNCTIONS_OF_NUMBERS)}."
                    raise Misread(call.start, f"The function {call.value[:40]!r} is not known here.", hint)
            expression = as_expression(operand(syntax))
        except Misread as error:
            raise self.fail(start + error.position, error.message, error.hint) from None
        if any(part.op not in ELEMENTWISE for part in expression.walk()):
            raise self.fail(start, "Only labels and numbers can be computed with.")
        return expression

    def define(self, split: int) -> None:
        left = self.expression(0, split)
        if left.op != "identity" or not isinstance(name := left.args[0], str):
            raise self.fail(0, "The left of := must be one new name.")
        if name in self.table.definitions:
            raise self.fail(0, f"{name!r} is defined twice.")
        self.table.definitions[name] = self.expression(split + 2)

    def relate(self) -> None:
        try:
            left, operator, right = cast(list[Any], _parser().parse(self.statement.text).children)
        except UnexpectedInput as error:
            raise self.unexpected(error) from None
        if not self.levels and not self.table.groups:
            self.outside = self.statement
        require_few_parameters(len(self.table.relations) + len(left.children) * len(right.children))
        op = cast(Operator, "".join(operator.split()))
        terms = [self.term(each) for each in right.children]
        for lhs in map(self.term, left.children):
            if lhs.number is not None or lhs.name in self.table.products:
                raise self.fail(lhs.offset, "The left-hand side must name variables.")
            if lhs.settings != (Setting(),) or lhs.slope or (lhs.efa and op != "=~"):
                raise self.fail(lhs.offset, "Only efa() can stand on the left, and only of =~.")
            for rhs in terms:
                self.add(self.relation(lhs, op, rhs), rhs.offset)

    def unexpected(self, error: UnexpectedInput) -> UmgError:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            return self.fail(len(self.statement.text), "The statement ends too soon.")
        offset = error.pos_in_stream or 0
        hint = "Join terms with +, and put a name with spaces or signs in backticks."
        return self.fail(offset, f"{str(token or self.statement.text[offset])[:40]!r} is not expected here.", hint)

    def relation(self, lhs: _Term, op: Operator, rhs: _Term) -> Relation:
        group = len(self.table.groups) - 1 if self.table.groups else None
        relation = Relation(lhs.name, op, rhs.name, rhs.settings, max(len(self.levels), 1), group, lhs.efa, rhs.slope)
        plain = rhs.settings == (Setting(),)
        if rhs.efa:
            raise self.fail(rhs.offset, "efa() belongs on the left of =~.")
        if rhs.slope and (op != "~" or len(self.levels) != 1 or not plain or rhs.number is not None):
            raise self.fail(rhs.offset, "rv() marks a level-1 regression slope, and takes no other modifier.")
        if lhs.efa and any(each.value is not None or each.label for each in rhs.settings):
            raise self.fail(rhs.offset, "An efa() loading is rotated, so it cannot be fixed or labelled.")
        if rhs.name in self.table.products and op not in ("~", "<~"):
            hint = "The likelihood is conditional on it, so it needs no covariances."
            raise self.fail(rhs.offset, "A product can only be a predictor.", hint, UnsupportedError)
        if op == "|":
            if not (rhs.name[:1] == "t" and rhs.name[1:].isdigit()):
                raise self.fail(rhs.offset, "Thresholds are called t1, t2 and so on.")
            if not plain:
                hint = "Across groups use group_equal=['thresholds']."
                raise self.fail(rhs.offset, "A single threshold cannot be fixed or labelled.", hint, UnsupportedError)
            return relation._replace(rhs="")
        if rhs.number is None:
            if lhs.name == rhs.name and op != "~~":
                raise self.fail(rhs.offset, f"{lhs.name!r} stands on both sides of {op}.")
            return relation
        if (op, rhs.number) == ("~", 1):
            return relation._replace(op="~1")
        if rhs.number == 0 and plain and op in ("~", "=~"):
            return relation._replace(op="~1", settings=(Setting(0.0),)) if op == "~" else relation
        raise self.fail(rhs.offset, "A variable is needed here.", "Fix a value as in 2*x, or an intercept as in 2*1.")

    def add(self, relation: Relation, offset: int) -> None:
        relations = self.table.relations
        position = self.seen.setdefault((relation.group, relation.key), len(relations))
        if position == len(relations):
            relations.append(relation)
            return
        earlier = relations[position]
        settings = merged(earlier.settings, relation.settings)
        if settings is None or (earlier.efa, earlier.slope) != (relation.efa, relation.slope):
            raise self.fail(offset, f"This contradicts what was said of {relation.name!r} before.")
        relations[position] = earlier._replace(settings=settings)

    def term(self, tree: Any) -> _Term:
        *modifiers, last = tree.children
        if isinstance(last, Token):
            term = _Term("", last.start_pos or 0, self.number(last))
        else:
            parts = tuple(map(_unquoted, last.children))
            term = _Term(":".join(parts), last.children[0].start_pos)
            if len(parts) > 1:
                self.table.products[term.name] = parts
        for modifier in modifiers:
            function = _function(modifier)
            if function in ("efa", "rv"):
                _, first, *others = modifier.children
                if others or isinstance(first, Tree) or not (name := _unquoted(first)):
                    raise self.fail(term.offset, f"{function}() takes one name.")
                term = term._replace(efa=name) if function == "efa" else term._replace(slope=name)
            elif settings := merged(term.settings, tuple(self.settings(modifier))):
                term = term._replace(settings=settings)
            else:
                raise self.fail(term.offset, "These modifiers contradict each other.")
        if len(term.settings) > MAX_GROUPS:
            raise self.fail(term.offset, f"The limit is {MAX_GROUPS} groups.", kind=LimitError)
        return term

    def settings(self, modifier: Any, inside: str = "c") -> Iterator[Setting]:
        if isinstance(modifier, Token):
            yield self.setting(modifier, inside)
        elif modifier.data == "initial":
            yield self.setting(modifier.children[0], "start")
        else:
            function, offset = _function(modifier), modifier.children[0].start_pos
            if function in _BEYOND:
                raise self.fail(offset, *_BEYOND[function], UnsupportedError)
            if function not in ("c", "start", "label", "equal"):
                raise self.fail(offset, f"{function}() is not a modifier here.", closest(function, _FUNCTIONS))
            for argument in modifier.children[1:]:
                yield from self.settings(argument, inside if function == "c" else function)

    def setting(self, token: Token, inside: str) -> Setting:
        if token == "NA":
            return Setting(freed=inside == "c")
        if token.type in ("NUMBER", "ARITHMETIC") and inside in ("c", "start"):
            return Setting(self.number(token)) if inside == "c" else Setting(start=self.number(token))
        if token.type not in ("NAME", "STRING") or inside == "start":
            raise self.fail(token.start_pos, f"{inside}() takes {'numbers' if inside == 'start' else 'labels'}.")
        label = _unquoted(token)
        return Setting(label=("".join(label.split()) if token.type == "STRING" else label) or None)

    def number(self, token: Token) -> float:
        if token.type == "NUMBER":
            value = float("".join(token.split()))
        else:
            expression = self.expression(token.start_pos or 0, token.end_pos)
            if expression.names():
                raise self.fail(token.start_pos, "Only numbers can be computed here.", "Use == for labels.")
            value = float(calculate(expression, {}))
        if not math.isfinite(value):
            raise self.fail(token.start_pos, "This is not a finite number.")
        return value


def _function(modifier: Any) -> str:
    called = isinstance(modifier, Tree) and modifier.data in ("call", "inner")
    return modifier.children[0].rstrip("( \t\r\n") if called else ""


def _unquoted(token: str) -> str:
    return token[1:-1] if token[0] in "\"'`" else str(token)
