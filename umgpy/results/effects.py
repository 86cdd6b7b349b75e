"""The units' own effects."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from umgpy.data.bound import Bound
from umgpy.errors import ArgumentError, listing
from umgpy.grammar import wording
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import copy_name, unit_labels
from umgpy.results.standard_errors import critical

if TYPE_CHECKING:
    from umgpy.results.fit import Fit


def latent_plate(fit: "Fit", plate: str | None) -> str:
    """The plate meant, which must hold continuous latent vertices."""
    plates = list(fit.system.latents_by_plate)
    if not plates:
        raise ArgumentError("The model has no random effects.", "tidy() lists its parameters, those of each unit too.")
    name = fit.graph.plate(plate).name if plate is not None else plates[0] if len(plates) == 1 else None
    if name not in plates:
        problem = "Name a plate." if plate is None else f"The plate {plate!r} holds no random effects."
        raise ArgumentError(problem, f"Use {listing(plates, 'or')}.")
    return str(name)


def with_ids(ids: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """Id columns followed by results. An id that shares a result's name keeps its values under another."""
    ids = ids.reset_index(drop=True).rename(columns=lambda name: f"{name}_id" if name in columns else name)
    return pd.concat([ids, pd.DataFrame(dict(columns))], axis=1)


def with_units(model: Model, ids: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """`with_ids`, and then the value labels of any ids that have them."""
    labelled = (p.column[0] for p in model.plates if p.unit_words and len(p.column) == 1 and p.column[0] in ids)
    words = {f"{name}_label": wording.unit_names(model, ids[[name]]) for name in labelled}
    return with_ids(ids, {**columns, **words})


def per_unit_frame(bound: Bound, plate: str, columns: Mapping[str, object]) -> pd.DataFrame:
    """One value for each unit: beside the ids of clusters, or else lined up with the input's rows."""
    units = bound.units[plate]
    if bound.model.plate_by_name[plate].column:
        return with_units(bound.model, units.ids, columns)
    table = pd.DataFrame(dict(columns), index=bound.rows[units.first_rows])
    return table.reindex(np.arange(len(bound.index))).set_axis(bound.index)


def effects(fit: "Fit", plate: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
    """One row for each unit and term: a random effect's shrunken deviation u from the population's coefficient, or
    the value of a parameter that each unit has for itself.

    A random effect's `se` is its standard deviation given the data, with the parameters taken as known.
    """
    holders = {name: None for vertex in fit.graph.parameters for name in vertex.plates}
    if plate is None and len(holders) == 1 and not fit.system.latents:
        (plate,) = holders
    if plate is None or (name := fit.graph.plate(plate).name) not in holders:
        return _random_effects(fit, latent_plate(fit, plate), level)
    own = _own_parameters(fit, name, level)
    if name not in fit.system.latents_by_plate:
        return own
    return pd.concat([_random_effects(fit, latent_plate(fit, name), level), own], ignore_index=True)


def _random_effects(fit: "Fit", plate: str, level: float) -> pd.DataFrame:
    found = fit.basis.effects[plate]
    own = [k for k, node in enumerate(found.nodes) if node in fit.system.node]
    estimate = found.mean[:, own].T.ravel()
    se = np.sqrt(np.maximum(found.covariance[:, own, own].T.ravel(), 0))
    count, margin = len(found.mean), critical(level) * se
    terms = np.repeat([fit.system.node[found.nodes[k]].label for k in own], count)
    ids = fit.basis.ids(plate).iloc[np.tile(np.arange(count), len(own))]
    return with_units(
        fit.graph,
        ids,
        {"term": terms, "estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin},
    )


def _own_parameters(fit: "Fit", plate: str, level: float) -> pd.DataFrame:
    """The rows of `tidy()` whose names end in the label of one of the plate's units."""
    labels, table = unit_labels(fit.graph, plate), fit.tidy(level=level)
    places = {copy_name("", label): unit for unit, label in enumerate(labels)}
    found = [(row, *split) for row, name in enumerate(table["name"]) if (split := _term_and_unit(name, places))]
    rows, terms, units = ([each[k] for each in found] for k in range(3))
    has_ids = plate in (fit.bound.units if fit.basis.has_rows else fit.basis.effects)
    ids = fit.basis.ids(plate) if has_ids else pd.DataFrame({plate: labels})
    numbers = {key: table[key].to_numpy()[rows] for key in ("estimate", "se", "low", "high")}
    return with_units(fit.graph, ids.iloc[units], {"term": terms, **numbers})


def _term_and_unit(name: str, places: Mapping[str, int]) -> tuple[str, int] | None:
    """Terms and labels may hold brackets of their own, and a class may follow the label."""
    opens, closes = ([k for k, character in enumerate(name) if character == bracket] for bracket in "[]")
    for first, last in itertools.product(reversed(opens), closes):
        if name[first : last + 1] in places:
            return name[:first] + name[last + 1 :], places[name[first : last + 1]]
    return None
