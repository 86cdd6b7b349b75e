"""The analysed rows as labelled columns, which is all that the exploratory recipes know of a model."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.bound import Bound
from umgpy.grammar import wording
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.system import Feature, Node
from umgpy.plots.proxies import Proxy, score_proxies
from umgpy.plots.recipes.statistics import indicator, ratio
from umgpy.plots.structure import Structure


class Rows:
    """Each method names a column, and `frame` builds those that a display needs."""

    def __init__(self, structure: Structure, bound: Bound) -> None:
        self.structure, self.bound, self.model = structure, bound, bound.model
        self._names: dict[Hashable, str] = {}
        self._makers: dict[str, Callable[[], Array | pd.Categorical]] = {}
        self._made: dict[str, Array | pd.Categorical] = {}

    @cached_property
    def proxies(self) -> dict[str, Proxy]:
        return score_proxies(self.structure, self.bound)

    def has(self, name: str) -> bool:
        return name in self.bound.columns or name in self.proxies

    def _add(self, key: Hashable, words: str, make: Callable[[], Array | pd.Categorical]) -> str:
        if key not in self._names:
            name, copies = words, 1
            while name in self._makers:
                copies += 1
                name = f"{words} ({copies})"
            self._names[key], self._makers[name] = name, make
        return self._names[key]

    def __getitem__(self, name: str) -> Array | pd.Categorical:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __contains__(self, name: str) -> bool:
        return name in self._makers

    def frame(self, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self[name] for name in names}, copy=False)

    def plate(self, plate: str) -> str:
        units = self.bound.units[plate]
        words = f"{plate} unit" if plate in self.model.by_name else plate
        return self._add(
            ("plate", plate), words, lambda: _factor(units.codes, tuple(wording.unit_names(self.model, units.ids)))
        )

    def variable(self, name: str) -> str:
        """A covariate, an outcome or a factor's proxy, with any categories as categories."""
        node = self.structure.system.node.get(name)
        if node and not node.observed:
            return self._add(name, f"{wording.variable(self.model, name)} (proxy)", lambda: self.proxies[name].values)
        words = wording.outcome(self.model, node) if node else wording.variable(self.model, name)
        levels = wording.categories(self.model, node) if node else wording.levels(self.model, name)
        ordered = node is not None and node.distribution.family not in PER_CATEGORY
        values = self.bound.columns[name]
        return self._add(name, words, lambda: _factor(values, levels, ordered) if levels else values)

    def feature(self, feature: Feature) -> str:
        if len(feature) == 1 and feature[0].form == "value":
            return self.variable(feature[0].vertex)
        return self._add(feature, wording.feature(self.model, feature), lambda: self.bound.feature(feature))

    def against_reference(self, feature: Feature) -> str:
        """A term that is to be fitted alone: a level's column leaves out the rows of all but it and the first level."""
        levels = [column for column in feature if column.form == "indicator" and column.index]
        if all(len(wording.levels(self.model, column.vertex)) == 2 for column in levels):
            return self.feature(feature)
        kept = np.all([np.isin(self.bound.columns[column.vertex], (0, column.index)) for column in levels], axis=0)
        words = f"{wording.feature(self.model, feature)}, against the first level"
        return self._add(("against", feature), words, lambda: np.where(kept, self.bound.feature(feature), np.nan))

    def number(self, name: str, category: int = 1) -> str:
        """An outcome or a factor as a number that can be averaged: a proportion, a rate, a category's position."""
        node = self.structure.system.node[name]
        if not node.observed:
            return self.variable(name)
        words, values = wording.response_scale(self.model, node, category), self.bound.columns[name]
        levels, offsets = wording.categories(self.model, node), self.structure.equations[name].offsets
        key = ("number", name, category)
        if len(levels) == 2 or node.distribution.family in PER_CATEGORY:
            return self._add(key, words, lambda: indicator(values, category))
        if levels:
            return self._add(key, words, lambda: values + 1)
        if trials := self.trials(node):
            return self._add(key, words, lambda: ratio(values, np.asarray(self[trials])))
        if offsets and node.distribution.link == "log":
            exposure = np.exp(sum(size * self.bound.feature(feature) for size, feature in offsets))
            return self._add(key, f"{words} (rate)", lambda: values / exposure)
        return self.variable(name)

    def rest_score(self, factor: str, item: str) -> str:
        """The mean of a factor's other indicators."""

        def make() -> Array:
            total, count = np.zeros((2, self.bound.n_rows))
            for name, loading in self.proxies[factor].loadings.items():
                if name != item and name in self.bound.columns:
                    values = self.bound.columns[name]
                    total += np.nan_to_num(values if loading >= 0 else np.nanmax(values) - values)
                    count += ~np.isnan(values)
            return ratio(total, count)

        return self._add(("rest", factor, item), f"Rest score for {wording.variable(self.model, item)}", make)

    def trials(self, node: Node) -> str | None:
        terms = self.structure.system.terms_of(node.name, "trials")
        if not terms:
            return None
        return self._add(
            ("trials", node.name),
            "Trials",
            lambda: sum(float(t.coefficient) * self.bound.feature(t.feature) for t in terms),
        )


def _factor(codes: Array, levels: tuple[str, ...], ordered: bool = False) -> pd.Categorical:
    if len(set(levels)) < len(levels):
        levels = tuple(f"{level} ({k + 1})" for k, level in enumerate(levels))
    whole = np.nan_to_num(codes, nan=-1).astype(np.intp)
    return pd.Categorical.from_codes(whole, pd.Index(levels, dtype=object), ordered, validate=False)
