"""Item response models: a response where the person plate crosses the item plate."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from umgpy.errors import ArgumentError, closest, listing, require_choice
from umgpy.grammar.arguments import Namer, event_name, level_names, names_in
from umgpy.grammar.builders import covariance, covariate, dependence, latent, observed, parameter
from umgpy.grammar.elements import Override, Plate, Vertex
from umgpy.grammar.model import Model
from umgpy.motifs.shared import measurement, names_or_count, require_distinct
from umgpy.notation.lavaan.table import require_few_parameters

_FAMILY = {
    "1PL": "bernoulli",
    "2PL": "bernoulli",
    "3PL": "bernoulli",
    "graded": "graded",
    "PCM": "partial_credit",
    "GPCM": "partial_credit",
}


def irt(
    items: Sequence[str] | int | None = None,
    model: str = "2PL",
    *,
    dimensions: Mapping[str, Sequence[str]] | None = None,
    covariates: Sequence[str] = (),
    levels: int | Sequence[object] | None = None,
    event: object = None,
    person: str | None = None,
    item: str | None = None,
    response: str | None = None,
) -> Model:
    """An item response model in slope-intercept form, aθ + d, with standard normal traits.

    `model` is "1PL", "2PL", "3PL", "graded", "PCM" or "GPCM"; 1PL and PCM have one slope for all items.
    `items` names the columns of wide data. For long data name the `person`, `item` and `response` columns instead.
    `dimensions` maps each of several correlated traits to its items, and `covariates` predict every trait.
    `levels` states the response categories, or their number; left out, the data decide.
    `event` is the right answer of binary items that are not coded 0 and 1.
    """
    model = require_choice("model", model, _FAMILY)
    covariates = names_in("covariates", covariates)
    categories, right = level_names(levels), event_name(event)
    if categories and len(categories) > 2 and _FAMILY[model] == "bernoulli":
        raise ArgumentError(f"A {model} item has two levels.", "For more use 'graded', 'PCM' or 'GPCM'.")
    if right is not None and _FAMILY[model] != "bernoulli":
        raise ArgumentError(f"event= has no effect on {model} items, whose categories keep their order.")
    loads = {} if dimensions is None else measurement("dimensions", dimensions)
    long = _long_columns(items, person, item, response)
    if long or (items is None and loads):
        items = tuple(dict.fromkeys(itertools.chain(*loads.values())))
    else:
        items = names_or_count("items", items, "u")
    _require_agreement(items, loads, covariates, long)
    names = Namer([*items, *covariates, *loads, *long[2:]])
    plates = [
        Plate(name="person", index="p", column=person),
        Plate(name="item", index="i", column=item, items=() if long else items),
    ]
    outcome = response or names.fresh("response")
    traits = loads or {names.fresh("theta"): items}
    slopes = {
        trait: _slope(names.fresh(f"a_{trait}" if len(traits) > 1 else "a"), model, own, items)
        for trait, own in traits.items()
    }
    slots: dict[str, Any] = {"intercept" if _FAMILY[model] == "bernoulli" else "thresholds": names.fresh("d")}
    slots |= {"guessing": names.fresh("g")} if model == "3PL" else {}
    common = [o.to for slope in slopes.values() for o in slope.overrides if isinstance(o.to, str)]
    return Model(
        plates=plates,
        vertices=[
            *(covariate(name, "person") for name in covariates),
            *(latent(trait, plate="person", intercept=0, variance=1) for trait in traits),
            *slopes.values(),
            *(parameter(name) for name in dict.fromkeys(common)),
            *(parameter(name, plate="item") for name in slots.values()),
            observed(outcome, plate=("person", "item"), family=_FAMILY[model], levels=categories, event=right, **slots),
        ],
        edges=[
            *(dependence(name, trait) for trait in traits for name in covariates),
            *(covariance(first, second) for first, second in itertools.combinations(traits, 2)),
            *(dependence(trait, outcome, coefficient=slope.name) for trait, slope in slopes.items()),
        ],
    )


def _slope(name: str, model: str, own: Sequence[str], items: Sequence[str]) -> Vertex:
    """One trait's slopes, which are zero for the items of other traits."""
    measured = set(own)
    overrides = [Override(unit=each, to=0.0) for each in items if each not in measured]
    if model in ("1PL", "PCM"):
        if not overrides:
            return parameter(name)
        overrides += [Override(unit=each, to=f"{name}_common") for each in own]
    return parameter(name, plate="item", overrides=overrides)


def _long_columns(items: Any, *columns: str | None) -> tuple[str, ...]:
    if all(column is None for column in columns):
        return ()
    if items is not None or None in columns:
        raise ArgumentError("Give either items, for wide data, or all of person=, item= and response=, for long data.")
    return names_in("person, item and response", columns)


def _require_agreement(
    items: Sequence[str], loads: Mapping[str, Sequence[str]], covariates: Sequence[str], long: Sequence[str]
) -> None:
    require_distinct(*(long or items), *covariates, *loads)
    require_few_parameters(len(items) * max(len(loads), 1))
    measured = dict.fromkeys(itertools.chain(*loads.values()))
    known = set(items)
    for name in measured:
        if name not in known:
            raise ArgumentError(f"dimensions names {name!r}, which is not an item.", closest(name, items))
    if loads and (spare := [name for name in items if name not in measured]):
        raise ArgumentError(f"No dimension holds {listing(spare)}.")
