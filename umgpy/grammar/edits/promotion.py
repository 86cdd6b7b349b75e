"""Moving a coefficient into a plate."""

from umgpy.errors import ArgumentError, ModelError, UnsupportedError, listing, require_choice
from umgpy.grammar.arguments import Namer, require_flag
from umgpy.grammar.builders import covariance, latent
from umgpy.grammar.coefficients import (
    INTERCEPT_NAMES,
    coefficients_named,
    fields_holding,
    is_random_coefficient,
    root_of,
    uses,
    varying_around,
)
from umgpy.grammar.columns import term_name
from umgpy.grammar.edits.demotion import demote
from umgpy.grammar.edits.steps import (
    awaiting_units,
    finished,
    in_place_of,
    moved_to,
    only,
    require_on_edges,
    with_intercept,
    with_plate,
)
from umgpy.grammar.elements import Distribution, Edge, Plate, Vertex
from umgpy.grammar.model import Model
from umgpy.grammar.rules import require_well_formed


def promote(
    model: Model, name: str, plate: str | Plate | None = None, *, to: str = "random", correlated: bool = True
) -> Model:
    """The model with one coefficient varying over the units of a plate.

    `name` is a parameter, a term of the formula such as "(Intercept)", or a predictor. `to="random"` makes a random
    effect with the old parameter as its mean; unless `correlated=False` it covaries with the plate's other random
    coefficients. `to="per_unit"` gives each unit a free value: the fixed-effects model. In a model with no clusters
    yet, `plate` names an id column; to add a further plate, give a `Plate`.
    """
    require_well_formed(model)
    is_random = require_choice("to", to, ("random", "per_unit")) == "random"
    if not (require_flag("correlated", correlated) or is_random):
        raise ArgumentError("correlated= has no effect on free values for each unit.", "Leave it out.")
    if is_random and (outcome := _with_thresholds_for(model, name)):
        return _beside_thresholds(model, outcome, plate, correlated)
    roots = {root.name: root for root in (root_of(model, each) for each in coefficients_named(model, name))}
    vertex = only([each for each in roots.values() if each.is_parameter] or [*roots.values()], name, "Name one.")
    model, home = with_plate(model, _default_plate(model, vertex.name) if plate is None else plate)
    if is_random:
        return _as_random(model, vertex, home, correlated)
    return _per_unit(model, vertex, home)


def _default_plate(model: Model, name: str) -> str:
    vertex = model.by_name.get(name)
    choices = [plate.name for plate in model.plates if plate.column or plate.items]
    choices = list(vertex.plates) if vertex and vertex.is_parameter and vertex.plates else choices
    if len(choices) != 1:
        hint = f"Use {listing(choices, 'or')}." if choices else "Name an id column of the data."
        raise ArgumentError(f"plate= must say over what {name!r} is to vary.", hint)
    return choices[0]


def _random_twin(model: Model, vertex: Vertex, home: str) -> Vertex | None:
    """The random coefficient that this one has in the plate already."""
    inside = (each for each in model.latents if each.plates == (home,))
    same_term = None if vertex.term is None else set(vertex.term)
    twins = (v for v in inside if root_of(model, v) is vertex or (v.term is not None and set(v.term) == same_term))
    return next(twins, None)


def _per_unit(model: Model, vertex: Vertex, home: str) -> Model:
    if twin := _random_twin(model, vertex, home):
        return demote(model, twin.name, to="per_unit")
    if not vertex.is_parameter or home in vertex.plates:
        raise ModelError(f"{vertex.name!r} varies over {listing(vertex.plates)} already.", "Demote it first.")
    vertices = {**model.by_name, vertex.name: moved_to(vertex, home)}
    return finished(model, vertices.values(), model.edges, plates=awaiting_units(model, home))


def _as_random(model: Model, vertex: Vertex, home: str, correlated: bool) -> Model:
    if twin := _random_twin(model, vertex, home):
        raise ModelError(f"{vertex.name!r} is random over {home!r} already, as {twin.name!r}.")
    require_on_edges(model, vertex.name)
    _require_plain_coefficient(model, vertex)
    vertices = dict(model.by_name)
    if vertex.is_parameter and vertex.plates == (home,):
        vertices[vertex.name] = vertex = moved_to(vertex)
    # The new coefficient follows the innermost one that lies outside its plate.
    last = vertex
    while (inner := varying_around(model, last.name)) and home not in model.plates_of(inner.name):
        last = inner
    is_nested = (last is vertex and not vertex.plates) or model.plates_of(last.name) <= model.enclosing[home]
    label = vertex.name if vertex.term is None else term_name(model, vertex.term) if vertex.term else "Intercept"
    name = Namer(model.by_name).fresh(f"{label}|{home}")
    edges, mean = _wired(model, last.name, name, is_nested, vertices)
    distribution = Distribution(link="identity", intercept=mean, uncorrelated=not correlated and bool(vertex.term))
    new = Vertex(name=name, plates=home, support="continuous", term=vertex.term, distribution=distribution)
    return _with_random(model, new, list(vertices.values()), edges, correlated)


def _with_thresholds_for(model: Model, name: object) -> Vertex | None:
    """The one outcome, if `name` means its intercept and thresholds stand in the place of that."""
    outcome, *others = model.outcomes
    is_meant = isinstance(name, str) and name in INTERCEPT_NAMES and name not in model.by_name and not others
    has_thresholds = outcome.distribution and outcome.distribution.thresholds
    return outcome if is_meant and has_thresholds and not any(v.term == () for v in model.vertices) else None


def _beside_thresholds(model: Model, outcome: Vertex, plate: str | Plate | None, correlated: bool) -> Model:
    model, home = with_plate(model, _default_plate(model, "(Intercept)") if plate is None else plate)
    new = latent(Namer(model.by_name).fresh(f"Intercept|{home}"), plate=home, term=())
    edges = [*model.edges, Edge(source=new.name, target=outcome.name, coefficient=1.0)]
    return _with_random(model, new, list(model.vertices), edges, correlated)


def _with_random(model: Model, new: Vertex, vertices: list[Vertex], edges: list[Edge], correlated: bool) -> Model:
    """The finished graph, with the new random coefficient after the others and covarying with those of its plate."""
    (home,), plates = new.plates, list(model.plates)
    peers = [v for v in model.latents if correlated and v.plates == (home,) and is_random_coefficient(model, v)]
    edges = [*edges, *(covariance(peer.name, new.name) for peer in peers)]
    if model.item_plate and model.item_plate.name == home:
        # Once items have a random effect, their responses are one outcome with one set of categories.
        vertices = [v.replace(item_levels=None, item_level_labels=None) if v.item_levels else v for v in vertices]
        plates = [each.replace(units=None) if each.name == home else each for each in plates]
    place = max((k + 1 for k, each in enumerate(vertices) if each.is_latent or each.term is not None), default=0)
    return finished(model, [*vertices[:place], new, *vertices[place:]], edges, plates=plates)


def _require_plain_coefficient(model: Model, vertex: Vertex) -> None:
    name, holders = vertex.name, fields_holding(model, vertex.name)
    in_means = all(edge.slot == "mean" for edge in uses(model, name))
    in_means &= all(each.distribution and each.distribution.intercept == name for each in holders)
    if not in_means or model.edges_weighted_by(name, "covariance") or not (holders or uses(model, name)):
        raise UnsupportedError(
            f"{name!r} is not a coefficient in a mean, so it cannot be a random effect.",
            'For a free value in each unit, use to="per_unit".',
        )
    if vertex.overrides:
        raise UnsupportedError(f"{name!r} is fixed or tied in some units, so its values are not draws from one normal.")


def _wired(
    model: Model, old: str, new: str, is_nested: bool, vertices: dict[str, Vertex]
) -> tuple[list[Edge], float | str]:
    """The edges with the new coefficient in them, and its intercept.

    Nested within the old one it takes over the old one's work and has it as its mean. Crossed, it works beside it.
    """
    used, holders = uses(model, old), fields_holding(model, old)
    added = [Edge(source=new, target=holder.name, coefficient=1.0) for holder in holders]
    if not is_nested:
        return [*model.edges, *(in_place_of(edge, old, new) for edge in used), *added], 0.0
    edges = [in_place_of(edge, old, new) if edge in used else edge for edge in model.edges]
    vertices |= {holder.name: with_intercept(holder, 0.0) for holder in holders}
    if holders:
        return [*edges, *added], old
    return [*edges, Edge(source=old, target=new, coefficient=1.0)], 0.0
