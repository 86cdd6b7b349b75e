"""Codes and ids in new rows, spelt as the fit knew them.

One file holds the id "01" where the next holds 1, and a code with its label where the next holds the label alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from umgpy.data.binding.rows import item_names
from umgpy.data.binding.table import Table, fault
from umgpy.data.binding.values import factorized, plain
from umgpy.errors import listing
from umgpy.grammar.model import Model
from umgpy.grammar.writing import level_name


class Known(NamedTuple):
    """What a fit saw in one column."""

    codes: Iterable[str]
    words: Mapping[str, str]
    were_numbers: bool = False


def respell(model: Model, table: Table, ids: Mapping[str, pd.Series]) -> None:
    """Make the table give its columns in the model's spelling. `ids` has the id columns of the fit's units."""
    known = dict(_known(model))
    for name, own in ids.items():
        known[name] = Known(map(level_name, own), known[name].words if name in known else {}, is_numeric_dtype(own))
    for name in (name for name in known if len(table.matches(name)) == 1):
        series, labels = table.series(name), table.value_labels(name)
        are_numbers = is_numeric_dtype(series) and not is_bool_dtype(series)
        if labels or known[name].words or are_numbers != known[name].were_numbers:
            codes, distinct = factorized(name, series)
            found = [level_name(plain(value)).strip() for value in distinct.tolist()]
            meant = _meant(name, found, labels, are_numbers, known[name])
            if meant != found:
                table.substitute(name, pd.Series(np.array([*meant, None], dtype=object)[codes]))


def _known(model: Model) -> Iterator[tuple[str, Known]]:
    for plate in model.plates:
        if len(plate.column) == 1:
            words = dict(plate.unit_words)
            yield plate.column[0], Known({*words, *(() if plate.within else plate.units or ())}, words)
    for vertex in model.vertices:
        expression = vertex.expression or vertex.transform
        inner = expression.args[0] if expression and expression.op == "factor" else None
        if vertex.levels and (isinstance(inner, str) or (vertex.observed and not expression)):
            own = model.by_name[str(inner)] if vertex.expression else vertex
            column = str(inner) if vertex.transform else own.column or own.name
            yield column, Known(set(vertex.levels), dict(zip(vertex.levels, vertex.level_labels or (), strict=False)))
        if vertex.item_levels and model.item_plate and model.item_plate.items:
            for place, (name, levels) in enumerate(zip(item_names(model), vertex.item_levels, strict=True)):
                labels = vertex.item_level_labels[place] if vertex.item_level_labels else ()
                yield name, Known(set(levels), dict(zip(levels, labels, strict=False)))


def _meant(name: str, found: list[str], labels: Mapping[str, str], are_numbers: bool, known: Known) -> list[str]:
    codes, by_word, by_number = set(known.codes), defaultdict(list), defaultdict(list)
    for code, word in known.words.items():
        by_word[word].append(code)
    # Text on both sides is taken at its word, so "01" and "1" stay distinct.
    for code in codes if are_numbers != known.were_numbers else ():
        by_number[_number(code)].append(code)
    present, meant = set(found), []
    for value in found:
        word, number = labels.get(value, value), _number(value)
        alike = [] if number is None else by_number.get(number, [])
        if value in labels and word in by_word and value not in by_word[word]:
            message = f"{name!r} codes {word!r} as {value}, but in the fitted data its code was {by_word[word][0]}."
            raise fault("levels", name, message, "Code both alike, or give the labels in place of the codes.")
        if are_numbers and len(alike) > 1 and (value not in alike or "." in value):
            message = (
                f"{name!r} holds the number {value}, which could be the fitted data's {listing(sorted(alike), 'or')}."
            )
            raise fault("levels", name, message, f"Keep the column as text, as with read_data(path, text=[{name!r}]).")
        others = [word] if word in codes else by_word.get(word, [])
        others = others or [code for code in alike if code not in present]
        meant.append(others[0] if len(others) == 1 and value not in codes else value)
    return meant


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
