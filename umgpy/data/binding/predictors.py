"""Whether a predictor is a number or a factor, and its levels. What could be either is never guessed silently."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding.missing_codes import missing_codes, missing_labels
from umgpy.data.binding.table import Findings, fault, spelt_alike
from umgpy.data.binding.values import TRUTH, RowName, Values
from umgpy.errors import listing
from umgpy.grammar.columns import components, require_few_columns
from umgpy.grammar.elements import Spread, Vertex
from umgpy.grammar.families import KNOWN_SLOTS
from umgpy.grammar.findings import Finding
from umgpy.grammar.model import Model
from umgpy.grammar.writing import level_name, r_name

Use = Literal["predictor", "known", "input"]
"""With a free coefficient; as it stands (an offset, a weight); or only through what is computed from it."""

_FEW_LEVELS = 10
_BAND = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|or more|or less)|[\d.]+ ?(-|–|to) ?[\d.]+")
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
_DRESSED_NUMBER = re.compile(r"[−+\-$€£]{0,2} ?\d[\d.,' \u00a0]* ?[%€]?")


def uses(model: Model) -> dict[str, Use]:
    found: dict[str, Use] = {}
    for edge in model.edges:
        if edge.kind == "dependence":
            is_known = edge.slot in KNOWN_SLOTS or not isinstance(edge.coefficient, str)
            parts = components(model, edge.source)
            for name in parts:
                if found.get(name) != "known":
                    found[name] = "known" if is_known and len(parts) == 1 else "predictor"
    return found


def describe_predictor(
    vertex: Vertex, values: Values, use: Use, row_name: RowName, findings: Findings, must_vary: bool = True
) -> tuple[Values, dict[str, Any]]:
    """A covariate's or computed vertex's values in their final form, and the fields that they settle."""
    values = _typed(vertex, values, use, row_name, findings)
    if values.is_numeric:
        if values.data.ndim > 1:
            return values, {"support": "continuous"}
        spread = spread_of(values, row_name)
        if use == "predictor" and must_vary:
            require_variation(values.name, spread.low < spread.high, level_name(spread.low))
        if vertex.observed and use != "known":
            findings += missing_codes(values)
        return values, {"support": "continuous", "spread": spread}
    used = values.used()
    if use != "input":
        require_few_columns(len(used) - 1, vertex.name)
        require_variation(values.name, len(used) > 1 or not must_vary, used[0])
        check_spellings(values, findings)
    present = set(used)
    if vertex.levels:
        values = conformed(values, vertex.levels, row_name, "Add it to the vertex's levels, or build the model anew.")
    levels = [level for level in values.levels if level in present]
    if use == "predictor" and values.kind != "text" and len(levels) < len(values.levels):
        unused = listing(level for level in values.levels if level not in present)
        message = f"No analysed row has the level {unused} of {values.name!r}, so it has no coefficient."
        findings.append(Finding("unused level", values.name, message, "", "note"))
    ordered = vertex.ordered or (vertex.levels is None and values.kind == "ordered")
    values = replace(values.recoded(levels), kind="ordered" if ordered else values.kind)
    return values, {"support": "categorical", "ordered": ordered, **level_fields(vertex, values)}


def _typed(vertex: Vertex, values: Values, use: Use, row_name: RowName, findings: Findings) -> Values:
    if vertex.support == "categorical" or vertex.levels:
        return _categories(values, row_name)
    if vertex.support == "continuous" or use == "known":
        return stated_numbers(values, row_name)
    if use == "input":
        is_plain_number = values.kind == "text" and len(values.used()) > _FEW_LEVELS and _spells_numbers(values).all()
        return values.as_numbers(row_name) if is_plain_number and not _is_padded(values) else values
    if values.is_numeric and values.labels and vertex.observed:
        _require_some_unlabelled(values)
    if values.kind == "dates":
        return values.as_numbers(row_name)
    if values.kind == "declared" and vertex.observed and _are_measurements(values):
        message = f"{values.name!r} holds {len(values.used()):,} different numbers, but is declared categorical."
        findings.append(Finding("text", values.name, message, "If they are amounts, convert the column.", "warning"))
    return _text_or_numbers(values, row_name, findings) if values.kind == "text" else values


def _are_measurements(values: Values) -> bool:
    """As when R has read a column of numbers with one stray word as a factor."""
    return len(values.levels) > _FEW_LEVELS and (values.level_numbers % 1 > 0).sum() > _FEW_LEVELS


def _categories(values: Values, row_name: RowName) -> Values:
    require_finite(values, row_name)
    return values.as_categories()


def stated_numbers(values: Values, row_name: RowName, hint: str = "") -> Values:
    """Numbers, where the model says that they are numbers. Declared categories contradict that."""
    if values.kind in ("declared", "ordered"):
        message = f"The model needs numbers for {values.name!r}, but the data declare it categorical."
        raise fault("support", values.name, message, hint or "Convert the column, or make the vertex categorical.")
    return values.as_numbers(row_name, hint)


def _spells_numbers(values: Values) -> Array:
    """For each level in use."""
    return ~np.isnan(values.level_numbers[values.counts > 0])


def _is_padded(values: Values) -> bool:
    return any(len(level) > 1 and level[0] == "0" and level[1].isdigit() for level in values.levels)


def _text_or_numbers(values: Values, row_name: RowName, findings: Findings) -> Values:
    """Text is a factor, unless it is mostly numbers."""
    name, used, is_number = values.name, values.used(), _spells_numbers(values)
    as_factor = f"If these are categories, write factor({r_name(name)})."
    if set(used) <= set(TRUTH):
        return values
    if is_number.all() and _is_padded(values):
        # A file's reader keeps "01" as text only in case it is an id.
        message = f"{name!r} holds numbers with leading zeros, and is read as a number."
        findings.append(Finding("text", name, message, as_factor, "warning"))
        return values.as_numbers(row_name)
    words = [level for level, number in zip(values.levels, values.level_numbers, strict=True) if np.isnan(number)]
    if is_number.all() and not all(map(_BAND.fullmatch, words)):
        # The column is text only because of rows that are left out.
        return values.as_numbers(row_name)
    if is_number.all():
        either = f"If they are amounts, convert the column or write as.numeric({r_name(name)})."
        if len(used) <= _FEW_LEVELS:
            findings.append(
                Finding("text", name, f"{name!r} holds numbers as text, and is a factor.", either, "warning")
            )
            return values
        numbers = values.as_numbers(row_name)
        if (numbers.data != np.round(numbers.data)).any():
            return numbers
        message = f"{name!r} holds {len(used):,} different numbers as text, such as {used[0]!r}."
        raise fault("text", name, message, f"{either} {as_factor}")
    strays = [level for level, spelt in zip(used, is_number, strict=True) if not spelt]
    is_banded = len(used) <= 2 * _FEW_LEVELS and all(_BAND.fullmatch(level) for level in strays)
    is_mostly_numbers = 2 * values.counts[~np.isnan(values.level_numbers)].sum() >= values.counts.sum()
    dressed = [level for level in strays if _DRESSED_NUMBER.fullmatch(level)]
    if is_number.sum() + len(dressed) > _FEW_LEVELS or (is_mostly_numbers and is_number.sum() > 1 and not is_banded):
        values.as_numbers(row_name, f"Correct it, or make it missing. {as_factor}")
    if sum(bool(_STARTS_AS_NUMBER.match(level)) for level in strays) > 2 * _FEW_LEVELS:
        values.as_numbers(row_name, f"Convert amounts with units, and dates, to plain numbers. {as_factor}")
    if dressed == strays:
        message = f"{name!r} holds numbers as text, such as {dressed[0]!r}, and is a factor."
        findings.append(Finding("text", name, message, "If they are amounts, convert the column.", "warning"))
    return values


def _require_some_unlabelled(values: Values) -> None:
    distinct = np.unique(values.data)
    # As a number or as a factor, 0 and 1 give the same column.
    if distinct.tolist() != [0, 1] and all(level_name(value) in values.labels for value in distinct.tolist()):
        name = r_name(values.name)
        examples = ", ".join(f"{code} = {label}" for code, label in list(values.labels.items())[:3])
        message = f"Every value of {values.name!r} has a label ({examples}), but it is used as a number."
        raise fault(
            "labelled", values.name, message, f"Write factor({name}) for categories, or I({name}) for a number."
        )


def check_spellings(values: Values, findings: Findings) -> None:
    """Levels that differ only in how they are typed are an error, unless the user has declared them as categories."""
    if values.kind == "text":
        findings += missing_labels(values.name, values.used(), "a category")
    if alike := spelt_alike(values.used()):
        message = f"{values.name!r} has the levels {listing(alike)}, which differ only in how they are typed."
        if values.kind == "text":
            hint = f"Spell them alike. If they do differ, write factor({r_name(values.name)})."
            raise fault("spelling", values.name, message, hint)
        findings.append(
            Finding("spelling", values.name, message, "If they are one category, spell them alike.", "warning")
        )


def conformed(values: Values, levels: Sequence[str], row_name: RowName, hint: str = "") -> Values:
    """The rows under the model's own levels, which must cover them."""
    values = values.as_categories()
    for spelt, meant in ((("0", "1"), TRUTH), (TRUTH, ("0", "1"))):
        if set(values.levels) <= set(spelt) and set(levels) <= set(meant):
            values = replace(values, levels=[meant[spelt.index(level)] for level in values.levels])
    known = set(levels)
    if unknown := [level for level in values.used() if level not in known]:
        raise fault(
            "levels",
            values.name,
            f"{values.name!r} takes the value {listing(unknown)}, first in {row_name(values.first_row(unknown[0]))}, "
            f"but the model's levels are {listing(levels)}.",
            hint,
        )
    return values.recoded(levels)


def level_fields(vertex: Vertex, values: Values) -> dict[str, Any]:
    labels = {**values.labels, **dict(zip(vertex.levels or (), vertex.level_labels or (), strict=False))}
    words = [labels.get(level, level) for level in values.levels]
    return {"levels": values.levels, "level_labels": None if words == list(values.levels) else words}


def require_finite(values: Values, row_name: RowName) -> None:
    if values.is_numeric and values.data.ndim == 1 and np.inf in (-values.extremes.low, values.extremes.high):
        message = f"{values.name!r} is infinite in {row_name(int(np.argmax(np.isinf(values.data))))}."
        raise fault("infinite", values.name, message, "Correct it, or make it missing.")


def require_variation(name: str, varies: bool, value: str) -> None:
    if not varies:
        message = f"{name!r} is constant: it is {value[:60]} in every analysed row."
        raise fault("constant", name, message, "Remove it from the model, or check which rows were selected.")


def spread_of(values: Values, row_name: RowName) -> Spread:
    if not values.extremes.can_be_squared:
        require_finite(values, row_name)
        message = f"{values.name!r} is too large to square in {row_name(int(np.nanargmax(np.abs(values.data))))}."
        raise fault("infinite", values.name, message, "Correct it, or rescale the column.")
    return values.extremes.spread(values.moments())
