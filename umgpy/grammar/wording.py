"""The words for a model's variables, levels and families in figures, tables and prose."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from umgpy.errors import in_prose
from umgpy.grammar.elements import Vertex
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.model import Model
from umgpy.grammar.system import Column, Feature, Node

if TYPE_CHECKING:
    import pandas as pd

_FAMILIES = {
    "bernoulli": "Bernoulli", "poisson": "Poisson", "dirichlet": "Dirichlet", "lkj": "LKJ", "student_t": "Student t",
    "half_normal": "half-normal", "half_cauchy": "half-Cauchy", "log_normal": "log-normal",
}  # fmt: skip


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def variable(model: Model, name: str) -> str:
    """Its label if the data gave it one, or else its name."""
    vertex = model.by_name.get(name)
    if vertex is None and model.item_plate:
        return units(model, model.item_plate.name).get(name, name)
    return (vertex and vertex.label) or name


def gloss(vertex: Vertex) -> str | None:
    """Its label, for a key. One that only spells out a formula adds nothing to the entries of the inputs."""
    is_formula = vertex.expression and not vertex.name.isidentifier() and vertex.expression.op != "factor"
    return None if is_formula else vertex.label


def levels(model: Model, name: str) -> tuple[str, ...]:
    """A factor's value labels, with the codes too where labels repeat. Empty for a number."""
    vertex = model.by_name.get(name)
    if vertex is None or not (vertex.has_levels and vertex.levels):
        return ()
    return _told_apart(vertex.level_labels or vertex.levels, vertex.levels)


def units(model: Model, plate: str) -> dict[str, str]:
    """The words that the data gave some ids or items, with the id too where words repeat."""
    words = dict(model.plate_by_name[plate].unit_words)
    return dict(zip(words, _told_apart(tuple(words.values()), tuple(words)), strict=True))


def unnamed_clusters(model: Model) -> Model:
    """Without the words for clusters whose ids it does not hold: a model is shared, and they may be people's names."""
    named = [p for p in model.plates if p.unit_words and not (p.units or p.items or p is model.item_plate)]
    return (
        model.replace(plates=[p.replace(unit_words=()) if p in named else p for p in model.plates]) if named else model
    )


def unit_names(model: Model, ids: "pd.DataFrame") -> list[str]:
    """Each row of ids as in "North:7"."""
    plates = {plate.column: plate.name for plate in model.plates}
    known = [units(model, plates[column,]) if (column,) in plates else {} for column in ids]
    rows = ids.itertuples(index=False)
    return [":".join(words.get(str(each), str(each)) for words, each in zip(known, row, strict=True)) for row in rows]


def _told_apart(words: tuple[str, ...], codes: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(words)) == len(words):
        return words
    return tuple(f"{word} ({code})" for word, code in zip(words, codes, strict=True))


def outcome(model: Model, node: Node) -> str:
    if node.item is not None and model.item_plate:
        return units(model, model.item_plate.name).get(node.name, node.name)
    return variable(model, node.vertex)


def threshold(model: Model, node: Node, place: int) -> str:
    """The two categories that it parts, as in "Never|Sometimes"."""
    return "|".join(categories(model, node)[place : place + 2])


def categories(model: Model, node: Node) -> tuple[str, ...]:
    if node.item is not None and node.levels and (words := model.by_name[node.vertex].item_level_labels):
        return _told_apart(words[node.item], node.levels)
    return (levels(model, node.vertex) if node.item is None else ()) or node.levels or ()


def family(name: str) -> str:
    """As it is written within a sentence."""
    return _FAMILIES.get(name, name.replace("_", " "))


def link_scale(model: Model, node: Node) -> str:
    name, link = outcome(model, node), node.distribution.link
    return name if link == "identity" else f"{name} ({'log odds' if link == 'logit' else f'{link} scale'})"


def response_scale(model: Model, node: Node, category: int = 1) -> str:
    """For the outcome's mean: a chance, a proportion, or the position of an ordered category."""
    name, words = outcome(model, node), categories(model, node)
    if len(words) == 2 or node.distribution.family in PER_CATEGORY:
        return f"P({name} = {words[category]})"
    if words:
        return f"{name} (category, from 1)"
    return f"{name} (proportion)" if node.distribution.family == "binomial" else name


def feature(model: Model, columns: Feature) -> str:
    return " × ".join(_column(model, column) for column in columns) or "Intercept"


def _column(model: Model, column: Column) -> str:
    name = variable(model, column.vertex)
    if column.form == "indicator":
        return f"{name} = {levels(model, column.vertex)[column.index]}"
    return f"{name} {column.part}".strip()


def series(names: Iterable[str], most: int = 4) -> str:
    """a, b and c; cut short when there are many."""
    words = list(dict.fromkeys(names))
    return in_prose(words, "and", most - (len(words) > most))
