"""Choosing the rows to imply moments for: from given predictor values, or from clusters of the data."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from umgpy.data.binding import bind_new
from umgpy.data.binding.table import Table
from umgpy.data.bound import Bound
from umgpy.data.inputs import Input, model_inputs
from umgpy.errors import ArgumentError, closest, listing
from umgpy.grammar.expansion import expand
from umgpy.grammar.model import Model
from umgpy.grammar.walks import reachable
from umgpy.grammar.writing import level_name
from umgpy.notation.implied.moments import ReducedForm

_NEW = "(new)"
"""The id of a made-up cluster."""


def inputs_of(model: Model) -> dict[str, Input]:
    """By data column. A number of which the model knows nothing is held at 0, unless it is a weight or a count."""
    found = {}
    for name, each in model_inputs(model).items():
        vertex = model.by_name.get(name)
        if vertex and vertex.is_outcome:
            continue
        is_plain = not model.edges_from(name, "assignment") and all(e.slot != "weight" for e in model.edges_from(name))
        if vertex and each.levels is None and vertex.spread is None:
            start = 0.0 if is_plain and all(edge.slot != "trials" for edge in model.edges_from(name)) else 1.0
            each = Input(each.column, start, (start, start + 1))
        found[each.column] = each
    return found


def _columns_behind(model: Model, vertices: Iterable[str]) -> set[str]:
    """The data columns that these vertices are, or are computed from."""
    reached = (model.by_name[name] for name in reachable(vertices, model.parents.__getitem__))
    return {vertex.column or vertex.name for vertex in reached if vertex.is_covariate}


def varying_columns(model: Model, *slots: str) -> list[str]:
    """The columns that multiply a residual, or feed one of these slots."""
    system = expand(model)
    features = [term.feature for term in system.terms if term.source or term.slot in slots]
    columns = _columns_behind(model, (column.vertex for feature in features for column in feature))
    return [name for name in inputs_of(model) if name in columns]


def usual_rows(form: ReducedForm) -> dict[str, Any]:
    """One row for several outcomes. For one outcome, the usual values of the first predictor that matters."""
    if len(form.outcomes) > 1:
        return {}
    model, inputs = form.model, inputs_of(form.model)
    times = _columns_behind(model, [edge.source for edge in model.edges if edge.slot == "time"])
    if times:
        return {min(times): [0.0, 1.0, 2.0]}
    varying = varying_columns(model, "variance")
    return {varying[0]: list(inputs[varying[0]].usual)} if varying else {}


def rows_at(form: ReducedForm, at: Any, least: int = 1) -> pd.DataFrame:
    """`at` as a table, with the other predictors held at their typical values and one unit for each absent id."""
    model, inputs = form.model, inputs_of(form.model)
    ids = [column for plate in model.plates if plate is not model.item_plate for column in plate.column]
    if isinstance(at, Mapping):
        named = {model.by_name[n].column or n if n in model.by_name else n: values for n, values in at.items()}
        for name in named.keys() - {*inputs, *ids}:
            raise ArgumentError(
                f"{name!r} is neither a predictor nor an id in the model.", closest(name, [*inputs, *ids])
            )
        frame = _table(named, least)
    elif hasattr(at, "columns"):
        frame = Table(at).respelt([*ids, *inputs])
        if not (known := [name for name in dict.fromkeys([*ids, *inputs]) if name in frame.columns]):
            raise ArgumentError("at= has none of the model's predictors or ids.", closest("", [*inputs, *ids]))
        frame = frame[known]
    elif len(varying := varying_columns(model, "variance", "time") or list(inputs)) == 1:
        frame = _table({varying[0]: at}, least)
    else:
        raise ArgumentError("at= maps predictors to values, as in {'homework': [0, 1, 3, 6]}.", closest("", inputs))
    if not len(frame):
        raise ArgumentError("at= gives no rows.")
    rows_plate = model.plate_by_name[form.outcomes[0].plate]
    # A plate that knows its units has learnt their cluster means, which a made-up cluster must not take for its own.
    known_units = {column for plate in model.plates if plate.units for column in plate.column}
    held: dict[str, Any] = {name: _NEW if name in known_units else 1 for name in ids}
    held |= dict.fromkeys(rows_plate.column, np.arange(len(frame)) + 1)
    held |= {name: each.typical for name, each in inputs.items()}
    held = {name: value for name, value in held.items() if name not in frame}
    return pd.concat([frame, pd.DataFrame(held, index=frame.index)], axis=1)


def _table(named: Mapping[str, Any], least: int) -> pd.DataFrame:
    columns = {name: np.ravel(np.array(values, dtype=object)).tolist() for name, values in named.items()}
    lengths = {len(values) for values in columns.values()} - {1}
    if len(lengths) > 1:
        raise ArgumentError(f"at= gives {listing(sorted(lengths))} values.", "Give one value, or one for each row.")
    count = lengths.pop() if lengths else 1 if columns else least
    return pd.DataFrame({name: v * count if len(v) == 1 else v for name, v in columns.items()}, index=range(count))


def coded(model: Model, frame: pd.DataFrame) -> Bound:
    """The rows, coded as the model's values suppose."""
    if model.item_plate and model.item_plate.column:
        items = model.item_plate.units or ()
        frame = frame.merge(pd.DataFrame({model.item_plate.column[0]: items}), how="cross")
    bound = bind_new(model, frame)
    if made_up := [name for name in frame if (frame[name].astype(object) == _NEW).all()]:
        # With no id, a cluster mean is the average cluster's, and not the mean of whichever values were asked for.
        bound = bound.with_columns(bind_new(model, frame.drop(columns=made_up)).columns)
    if bound.losses:
        raise ArgumentError(f"at= holds a missing value of {listing(bound.losses)}, or one at which a term fails.")
    for before in (vertex for vertex in model.vertices if not vertex.distribution):
        after = bound.model.by_name.get(before.name, before)
        if (after.levels, after.expression) != (before.levels, before.expression):
            raise ArgumentError(
                f"The model has not learnt the levels or constants of {before.name!r}, which these rows cannot tell.",
                "Make the model with data, or write the term out in numbers, as in I(x - 2.5).",
            )
    return bound


def by_item(wide: pd.DataFrame, bound: Bound) -> pd.DataFrame:
    """Wide rows as they were analysed, with one row for each of their item columns."""
    listed = {plate.name: bound.units[plate.name] for plate in bound.model.plates if plate.items}
    items = {name: units.ids[name].to_numpy()[units.codes] for name, units in listed.items()}
    return wide.iloc[bound.rows].reset_index(drop=True).assign(**items)


def cluster_rows(model: Model, bound: Bound, cluster: Any) -> Bound:
    """The analysed rows of some units: of the outermost plate, or of each plate that a mapping names."""
    if not isinstance(cluster, Mapping):
        plates = [plate for plate in model.plates_outermost_first if plate.column and plate is not model.item_plate]
        if not plates:
            raise ArgumentError("The model has no clusters.", "Choose rows with at=.")
        cluster = {plates[0].name: cluster}
    kept = np.ones(bound.n_rows, dtype=bool)
    for name, wanted in cluster.items():
        units = bound.units.get(model.plate(name).name)
        labels = {label: code for code, label in enumerate(units.labels if units else ())}
        own = [_label(each) for each in units.ids.iloc[:, -1]] if units and units.ids.shape[1] else []
        codes = []
        for label in map(_label, np.ravel(np.array(wanted, dtype=object))):
            found = [labels[label]] if label in labels else [code for code, each in enumerate(own) if each == label]
            if not found:
                raise ArgumentError(f"The analysed rows have no {name} {label!r}.", closest(label, labels))
            codes += found
        kept &= np.isin(units.codes, codes) if units else False
    if not kept.any():
        raise ArgumentError("No analysed row lies in all those units.")
    return bound.take(np.flatnonzero(kept))


def _label(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return level_name(value) if isinstance(value, float) else str(value)


def described_rows(model: Model, bound: Bound) -> pd.DataFrame:
    """The ids and predictors of analysed rows, under the input's index."""
    columns: dict[str, Any] = {}
    for plate in model.plates:
        if plate.column and plate.name in bound.units:
            units = bound.units[plate.name]
            columns |= {name: units.ids[name].to_numpy()[units.codes] for name in plate.column}
    for vertex in (each for each in model.vertices if each.is_covariate and each.name in bound.columns):
        values = bound.columns[vertex.name]
        columns[vertex.column or vertex.name] = np.array(vertex.levels)[values.astype(int)] if vertex.levels else values
    return pd.DataFrame(columns, index=bound.index[bound.rows])
