"""Joining a model to data.

`bind` learns from the rows (levels, centres, which plates nest) and `bind_new` applies what was learnt to other rows.
All functions here take a well-formed graph.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from umgpy.data.binding.binder import Binder
from umgpy.data.binding.evaluation import recomputed
from umgpy.data.binding.new_rows import bind_new
from umgpy.data.binding.reshaping import is_long, pivoted, read_rows
from umgpy.data.binding.rows import Rows, analysed_rows, columns_read
from umgpy.data.binding.table import Findings, Table, fault
from umgpy.data.bound import Bound
from umgpy.errors import ArgumentError, DataError, LimitError, require_choice
from umgpy.grammar.findings import Finding, raise_errors
from umgpy.grammar.model import Model
from umgpy.grammar.wording import unnamed_clusters

__all__ = ["bind", "bind_loosely", "bind_new", "columns_read", "data_findings", "described", "recomputed"]


def bind(model: Model, data: Any, *, missing: str | None = None) -> Bound:
    """The analysed rows as arrays, under the model that they settle. Raises `DataError` with every fault at once.

    A row needs its ids, its covariates and at least one outcome; with `missing="listwise"`, every outcome.
    """
    findings = Findings()
    bound = _bound(model, data, is_listwise(model, missing), findings, check_design=True)
    raise_errors(findings, DataError)
    assert bound is not None
    return bound


def described(model: Model, data: Any) -> Model:
    """The model as the data settle it, even if they are too few to fit it."""
    return unnamed_clusters(bind_loosely(model, data).model)


def bind_loosely(model: Model, data: Any) -> Bound:
    """`bind`, without asking that the rows could be fitted."""
    findings = Findings()
    bound = _bound(model, data, False, findings, check_design=False)
    raise_errors(findings, DataError)
    assert bound is not None
    return bound


def data_findings(model: Model, data: Any) -> tuple[Finding, ...]:
    """All that is wrong or worth knowing about these data under this model."""
    findings = Findings()
    try:
        bound = _bound(model, data, False, findings, check_design=True)
    except LimitError as error:
        return (*findings, Finding("limit", "data", error.message, error.hint))
    if bound and bound.losses:
        counts = ", ".join(f"{name!r} in {count:,}" for name, count in bound.losses.items())
        findings.append(Finding("missing", "data", f"Rows are left out for missing values: {counts}.", "", "note"))
    return tuple(findings)


def is_listwise(model: Model, missing: str | None) -> bool:
    choice = None if missing is None else require_choice("missing", missing, ("fiml", "listwise"))
    has_items = model.item_plate is not None or any(plate.items for plate in model.plates)
    if choice == "fiml" and len(model.outcomes) == 1 and not has_items:
        raise ArgumentError(
            'missing="fiml" has no effect on a model with one outcome: a row needs it, and every predictor.',
            "Leave it out. For missing predictors, fit imputed data sets and combine them with `pool`.",
        )
    return choice == "listwise"


def _bound(model: Model, data: Any, listwise: bool, findings: Findings, check_design: bool) -> Bound | None:
    table = Table(data, columns_read(model))
    with findings.gathering():
        rows, losses = _analysed_rows(model, table, listwise, findings)
        binder = Binder(model, rows, findings)
        binder.read_all()
        is_described = not findings.has_errors
        if check_design:
            binder.check_design()
        if is_described:
            settled = binder.settled(values=(), aliased=())
            return Bound(
                settled,
                binder.columns,
                binder.units,
                rows.positions,
                table.index,
                tuple(findings),
                losses,
                sources=rows.sources,
            )
    return None


def _analysed_rows(model: Model, table: Table, listwise: bool, findings: Findings) -> tuple[Rows, dict[str, int]]:
    everything = read_rows(model, table, findings)
    rows, losses = analysed_rows(model, everything, listwise)
    if not len(rows):
        raise no_rows(losses, len(everything))
    if is_long(model):
        raise_errors(findings, DataError)
        rows = pivoted(model, rows)
        if listwise:
            rows = _answering_everything(rows)
    return rows, losses


def _answering_everything(rows: Rows) -> Rows:
    kept = np.flatnonzero(~np.any([values.missing() for values in rows.items.values() if values], axis=0))
    if not len(kept):
        raise fault("missing", "data", "Nobody answered every item.", 'Leave out missing="listwise".')
    return rows.take(kept)


def no_rows(losses: Mapping[str, int], total: int) -> DataError:
    if not total:
        return fault("missing", "data", "The data have no rows.", "Check how they were read or selected.")
    return DataError("No row is complete.", findings=_why_no_rows(losses, total))


def _why_no_rows(losses: Mapping[str, int], total: int) -> Iterator[Finding]:
    empty = [name for name, count in losses.items() if count == total]
    for name in empty:
        yield Finding(
            "missing", name, f"{name!r} is missing in every row.", "Remove it from the model, or check the data."
        )
    if not empty:
        counts = ", ".join(f"{name!r} in {count:,}" for name, count in losses.items())
        message = f"None of the {total:,} rows is complete: values are missing for {counts}."
        yield Finding("missing", "data", message, "Remove the variables that are most often missing.")
