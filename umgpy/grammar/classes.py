"""The promotion that gives parameters their own value in each of several latent classes."""

from collections.abc import Iterable, Iterator, Sequence

from umgpy.errors import ArgumentError, ModelError, UnsupportedError, require_choice
from umgpy.grammar.arguments import MAX_CLASSES, Namer, names_in, one_name, require_count
from umgpy.grammar.builders import covariate, dependence, latent, mixing
from umgpy.grammar.coefficients import coefficients_named, root_of
from umgpy.grammar.elements import Plate, Vertex
from umgpy.grammar.families import Slot
from umgpy.grammar.model import Model
from umgpy.grammar.priors import carried_over
from umgpy.grammar.rules import require_well_formed
from umgpy.grammar.walks import reachable


def mixture(
    model: Model,
    classes: int,
    targets: Sequence[str] | None = None,
    variances: str = "equal",
    covariates: Sequence[str] = (),
    *,
    plate: str | None = None,
) -> Model:
    """The model with a latent class, its proportions, and a mixing edge to each target.

    The targets are by default the mean parameters: intercepts, thresholds and the coefficients of observed variables.
    `variances="varying"` adds the variances and covariances. `covariates` predict the class. The class belongs to the
    outermost plate, known groups apart, unless `plate` names another; in a model with no clusters it may name an id
    column, whose units then each keep one class. One class is the model itself.
    """
    classes = require_count("classes", classes, 1, MAX_CLASSES)
    varying = require_choice("variances", variances, ("equal", "varying")) == "varying"
    covariates = names_in("covariates", covariates)
    require_well_formed(model)
    for vertex in model.latents:
        if vertex.is_class:
            raise UnsupportedError(f"The model already has the latent class {vertex.name!r}, and can have only one.")
    model = model if plate is None else _with_clusters(model, one_name("plate", plate))
    home = _outermost_plate(model) if plate is None else model.plate(plate).name
    chosen = _chosen(model, targets, varying)
    if classes == 1:
        if covariates:
            raise ArgumentError("With one class there is nothing for the covariates to predict.")
        return model
    name = Namer([*model.by_name, *covariates]).fresh("class")
    predictors = {each: _class_covariate(model, each, home) for each in covariates}
    mixed = model.replace(
        vertices=[*{**model.by_name, **predictors}.values(), latent(name, plate=home, classes=classes)],
        edges=[*model.edges, *(dependence(each, name) for each in covariates), *(mixing(name, t) for t in chosen)],
        values=(),
    )
    require_well_formed(mixed)
    return carried_over(model, mixed)


def with_classes(model: Model, classes: int) -> Model:
    """A model with a latent class, with another number of them. One class leaves the graph without its class vertex."""
    mixer = next(vertex for vertex in model.vertices if vertex.is_class)
    if computed := model.edges_from(mixer.name, "assignment"):
        raise ArgumentError(
            f"The classes of {mixer.name!r} decide {computed[0].target!r}, so their number cannot change."
        )
    if classes > 1:
        resized = mixer.replace(levels=latent(mixer.name, classes=classes).levels, level_labels=None)
        vertices = {**model.by_name, mixer.name: resized}.values()
        return model.replace(vertices=list(vertices), values=(), aliased=())
    return model.replace(
        vertices=[vertex for vertex in model.vertices if vertex is not mixer],
        edges=[edge for edge in model.edges if mixer.name not in (edge.source, edge.target)],
        hints=[hint for hint in model.hints if hint.vertex != mixer.name],
        values=(),
        aliased=(),
    )


def _with_clusters(model: Model, name: str) -> Model:
    if name in model.plate_by_name or len(model.plates) > 1 or model.plates[0].column:
        return model
    return model.replace(plates=[Plate(name=name, column=name), model.plates[0].replace(within=name)])


def _outermost_plate(model: Model) -> str:
    common = frozenset.intersection(*(model.plates_of(vertex.name) for vertex in model.outcomes))
    plates = [plate.name for plate in model.plates_outermost_first if plate.name in common]
    # Items and known groups hold parameters and nothing latent: their units are not sampled, so have no class.
    fixed = {name for vertex in model.parameters for name in vertex.plates}
    fixed -= {name for vertex in model.latents for name in vertex.plates}
    fixed |= {model.item_plate.name} if model.item_plate else set()
    for name in plates:
        if name not in fixed:
            return name
    raise ModelError("No plate of sampled units holds every outcome.", "Say where the class belongs with plate=.")


def _chosen(model: Model, targets: Sequence[str] | None, varying: bool) -> list[str]:
    random = [*model.outcomes, *model.latents]
    if targets is None:
        chosen = list(_slot_parameters(model, random, ("mean", "thresholds", "proportions")))
    else:
        chosen = [each for name in names_in("targets", targets) for each in _named(model, name)]
    if varying:
        arcs = (edge.coefficient for edge in model.edges if edge.kind == "covariance")
        spreads = [*_slot_parameters(model, random, ("variance", "dispersion")), *_parameters_behind(model, arcs)]
        if not spreads:
            raise ArgumentError("variances='varying' has no effect: the model has no free variance.")
        chosen += spreads
    if not chosen:
        raise ArgumentError("Nothing would differ between the classes.", "Name parameters with targets=.")
    return list(dict.fromkeys(chosen))


def _slot_parameters(model: Model, vertices: Iterable[Vertex], slots: Sequence[Slot]) -> Iterator[str]:
    for vertex in vertices:
        for slot in slots:
            for addend in model.predictor(vertex.name, slot):
                if addend.source is None or not model.by_name[addend.source].is_latent:
                    yield from _parameters_behind(model, (addend.coefficient, addend.source))


def _parameters_behind(model: Model, references: Iterable[object]) -> list[str]:
    """The parameters that these references are, are computed from, or stand for in single units."""

    def quantities(names: Iterable[object]) -> list[str]:
        return [name for name in names if isinstance(name, str) and model.is_quantity(name)]

    def inputs(name: str) -> list[str]:
        vertex = model.by_name[name]
        return quantities(
            [*(vertex.expression.names() if vertex.expression else ()), *(o.to for o in vertex.overrides)]
        )

    return [name for name in reachable(quantities(references), inputs) if model.by_name[name].is_parameter]


def _named(model: Model, name: str) -> list[str]:
    """A parameter or latent vertex, the parameter of a row of tidy(), or the coefficients of an observed variable."""
    vertex = model.by_name.get(name)
    if vertex and vertex.is_latent:
        return [name]
    if vertex and model.is_quantity(name):
        found = _parameters_behind(model, [name])
    elif vertex and vertex.is_outcome:
        found = list(_slot_parameters(model, [vertex], ("mean", "thresholds", "proportions")))
    else:
        weights = [edge.coefficient for edge in model.edges_from(name)]
        try:
            weights += [root_of(model, each).name for each in coefficients_named(model, name)]
        except ModelError as error:
            if vertex is None:
                raise ArgumentError(f"targets names {name!r}, which is not in the model.", error.hint) from None
        found = _parameters_behind(model, weights)
    if not found:
        raise ArgumentError(f"targets names {name!r}, which has no free parameter to differ between the classes.")
    return found


def _class_covariate(model: Model, name: str, plate: str) -> Vertex:
    vertex = model.by_name.get(name)
    if vertex is None:
        return covariate(name, plate)
    if vertex.is_outcome or model.is_quantity(name):
        raise ArgumentError(f"{name!r} cannot predict the class: it is not a covariate.")
    return vertex if vertex.level_stated else vertex.replace(plates=plate, level_stated=True)
