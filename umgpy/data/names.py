"""Matching the names in a model to the columns of the data."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

# Soft hyphens, spaces of no width and marks of direction, which come along with text pasted from a web page.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def folded(name: Any) -> str:
    """A name without what people do not see as a difference: case, width, spacing, the coding of accents."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).translate(_INVISIBLE).casefold().split())


def chosen(present: Sequence[Any], wanted: Collection[str] | None) -> list[Any]:
    """The columns that `wanted` may mean, in the data's order; all of them if a wanted name matches none."""
    keys = {folded(name) for name in wanted or ()}
    found = [name for name in present if folded(name) in keys]
    return found if keys and keys == {folded(name) for name in found} else list(present)


def respelt(present: Sequence[Any], wanted: Collection[str]) -> list[Any]:
    """The columns' names, with each that a wanted name means spelt as that name."""
    exact = set(wanted).intersection(present)
    spelling = {folded(name): name for name in wanted if name not in exact}
    return [name if name in exact else spelling.get(folded(name), name) for name in present]
