"""Pieces of a column, cut from chunks and joined in one type, however each file stored them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from umgpy.arrays import Array
from umgpy.data.arrow import EXACT
from umgpy.errors import DataError
from umgpy.grammar.writing import level_name


def taken(column: pd.Series, rows: Array) -> Any:
    return column.to_numpy()[rows] if _is_numbers(column.dtype) else column.array.take(rows)


def _is_numbers(dtype: Any) -> bool:
    """As NumPy holds them, which spares pandas' checks."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def concatenated(name: str, parts: Sequence[Any]) -> Any:
    """Declared categories stay so, even where each chunk declares only its own."""
    types = [part.dtype for part in parts]
    if all(_is_numbers(each) and each == types[0] for each in types):
        return np.concatenate(parts)
    columns = [pd.Series(part, dtype=part.dtype, copy=False) for part in parts]
    if any(each.kind in "fiu" for each in types) and all(map(_holds_numbers, columns)):
        return _joined_numbers([pd.to_numeric(each) for each in columns])
    whole = pd.concat(columns, ignore_index=True)
    if whole.dtype == object and any(each.kind == "M" for each in types) and infer_dtype(whole) == "date":
        return pd.to_datetime(whole)
    if isinstance(whole.dtype, pd.CategoricalDtype) or not all(isinstance(t, pd.CategoricalDtype) for t in types):
        return whole
    return whole.astype(_all_categories(name, types))


def _holds_numbers(column: pd.Series) -> bool:
    """Text counts if nothing would be lost, as the zero of 01 would."""
    if infer_dtype(column) != "string":
        return column.dtype.kind in "fiu"
    words = column.dropna().drop_duplicates()
    numbers = pd.to_numeric(words, errors="coerce")
    return numbers.notna().all() and list(map(level_name, numbers.tolist())) == words.tolist()


def _joined_numbers(columns: Sequence[pd.Series]) -> Any:
    whole = pd.concat(columns, ignore_index=True)
    if whole.notna().all() and EXACT <= whole.abs().max() < 2**63 and not (whole % 1).any():
        return np.concatenate([each.to_numpy(np.int64) for each in columns])  # as floats, long ids would merge
    return whole


def _all_categories(name: str, types: Sequence[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    declared = sorted((each.categories for each in types), key=len, reverse=True)
    levels = declared[0].append(declared[1:]).unique()
    if levels.dtype != object and all(each.is_monotonic_increasing for each in declared):
        levels = levels.sort_values()
    if not all(each.ordered for each in types):
        return pd.CategoricalDtype(levels)
    import networkx as nx

    steps = nx.DiGraph(pair for each in declared for pair in pairwise(each))
    steps.add_nodes_from(levels)
    if not nx.is_directed_acyclic_graph(steps):
        raise DataError(f"The files put the levels of {name!r} in different orders.", "Give them all the same order.")
    return pd.CategoricalDtype(list(nx.lexicographical_topological_sort(steps, levels.get_loc)), ordered=True)
