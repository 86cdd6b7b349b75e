"""Short ways to write the elements of a graph by hand."""

import re
from collections.abc import Sequence
from typing import Any

from umgpy.errors import ArgumentError, closest
from umgpy.grammar.arguments import MAX_CLASSES, event_name, level_names, require_count
from umgpy.grammar.base import Reference
from umgpy.grammar.elements import Distribution, Edge, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.families import Slot

Plates = str | Sequence[str] | None

_VERTEX_FIELDS, _DISTRIBUTION_FIELDS = tuple(Vertex.model_fields), tuple(Distribution.model_fields)


def observed(name: str, *, plate: Plates = None, **fields: Any) -> Vertex:
    """A shaded vertex: an outcome if anything points at it or it has a `family=`, else a covariate.

    Other keywords are fields of `Vertex` or of its `Distribution`.
    """
    if fields.get("family") in ("normal", "gaussian"):
        fields.setdefault("support", "continuous")
    return _random(name, plate, fields, observed=True)


def covariate(name: str, plate: Plates) -> Vertex:
    """For front ends that take bare names: factor(x) is the column x as categories, and I(x) as a number."""
    if stated := re.fullmatch(r"(factor|I)\((`?)(.+)\2\)", name):
        support = "continuous" if stated[1] == "I" else "categorical"
        return observed(name, plate=plate, column=stated[3], support=support)
    return observed(name, plate=plate)


def latent(name: str, *, plate: Plates = None, classes: int | None = None, **fields: Any) -> Vertex:
    """A white vertex: normal, or with `classes=` a latent class. Outside all plates it is a parameter with a prior."""
    if classes is not None:
        fields |= {
            "support": "categorical",
            "levels": [str(k + 1) for k in range(require_count("classes", classes, 1, MAX_CLASSES))],
        }
    return _random(name, plate, fields, observed=False)


def parameter(name: str, *, plate: Plates = None, **fields: Any) -> Vertex:
    """A diamond: one free value, or inside a plate one for each unit."""
    return _vertex(name, plate, {"support": "continuous"} | fields, role="parameter")


def constant(name: str, value: float, *, plate: Plates = None, **fields: Any) -> Vertex:
    """A triangle: a known number."""
    return _vertex(name, plate, {"support": "continuous"} | fields, role="constant", value=value)


def computed(name: str, expression: str | Expression | None = None, *, plate: Plates = None, **fields: Any) -> Vertex:
    """A double-bordered vertex. The model adds an assignment edge from each vertex that the expression names."""
    if isinstance(expression, str):
        from umgpy.grammar.parsing import parse_expression  # the parser is built only for those who need it

        expression = parse_expression(expression)
    if isinstance(expression, Expression) and expression.op == "factor":
        fields.setdefault("support", "categorical")
    return _vertex(name, plate, fields, role="deterministic", expression=expression)


def dependence(
    source: str, target: str, *, coefficient: Reference | None = None, slot: Slot = "mean", **fields: Any
) -> Edge:
    """An arrow: coefficient × source enters a slot of the target. A coefficient left out is a new parameter."""
    return Edge(source=source, target=target, coefficient=coefficient, slot=slot, **fields)


def covariance(first: str, second: str, *, coefficient: Reference | None = None, partial: bool = False) -> Edge:
    """A two-headed arc: the two vertices are jointly normal given their parents."""
    return Edge(kind="covariance", source=first, target=second, coefficient=coefficient, partial=partial)


def assignment(source: str, target: str) -> Edge:
    """A dashed arrow: the deterministic target is computed from the source."""
    return Edge(kind="assignment", source=source, target=target)


def mixing(source: str, target: str) -> Edge:
    """An open-headed arrow: the target takes its own value in each class of the source."""
    return Edge(kind="mixing", source=source, target=target)


def _random(name: str, plate: Plates, fields: dict[str, Any], observed: bool) -> Vertex:
    own = {key: value for key, value in fields.items() if key not in _DISTRIBUTION_FIELDS}
    for key in own.keys() - _VERTEX_FIELDS:
        raise ArgumentError(
            f"A vertex has no field {key!r}.", closest(key, ["plate", *_VERTEX_FIELDS, *_DISTRIBUTION_FIELDS])
        )
    if own.get("levels") is not None:
        own.setdefault("support", "categorical")
    if stated := {key: value for key, value in fields.items() if key not in own and value is not None}:
        is_class = own.get("support") == "categorical" and not observed
        defaults = {"family": "categorical"} if is_class else {}
        own["distribution"] = Distribution(**defaults | stated | {"event": event_name(stated.get("event"))})
    return _vertex(name, plate, own, role="random", observed=observed)


def _vertex(name: str, plate: Plates, fields: dict[str, Any], **settled: Any) -> Vertex:
    for key in fields.keys() & settled.keys():
        if fields[key] != settled[key]:
            raise ArgumentError(f"This function makes a vertex with {key}={settled[key]!r}.", f"Leave {key}= out.")
    levels = level_names(fields.get("levels"), least=1)
    return Vertex(**{"name": name, "plates": plate} | fields | settled | {"levels": levels})
