"""Item response and information curves."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from umgpy.errors import ArgumentError, LimitError
from umgpy.grammar import wording
from umgpy.plots.displays import Display, known_names, pages
from umgpy.plots.fitted import Fitted, group_words, require_fit
from umgpy.plots.recipes.marks import BLUE, GREY, INK, from_zero, label, legend, panels, stroke
from umgpy.plots.style import Plot, in_one_panel, on_axes, painted
from umgpy.results import items as item_results
from umgpy.results.fit import Fit

MOST_NAMED = 14
MOST_PANELS = 48


def item_curves(
    fit: Fit, items: Any = None, *, trait: str | None = None, at: Any = None, ax: Axes | None = None
) -> Figure:
    """The chance of each answer along a trait, from `fit.item_curves`.

    Binary items share one panel; an item with more categories has its own. `items` chooses some, `trait` is by default
    the first that they measure, and `at` lists its values.
    """
    table = _of_one_trait(fit, require_fit(fit).item_curves(at, trait=trait), items)
    if ax is None:
        return painted("Item response curves", partial(_response_curves, fit, table))
    if len(_panels_of(table)) > 1:
        raise ArgumentError("ax= holds one panel, and each of these items needs its own.", "Name one with items=.")
    return on_axes(ax, "", partial(_response_panel, fit, table))


def information_curves(
    fit: Fit, items: Any = None, *, trait: str | None = None, at: Any = None, ax: Axes | None = None
) -> Figure:
    """Each item's information about a trait, from `fit.item_information`, and their sum. See `item_curves`."""
    table = _of_one_trait(fit, require_fit(fit).item_information(at, trait=trait), items)
    return on_axes(ax, "Information curves", partial(_information, fit, table))


def _of_one_trait(fit: Fit, table: pd.DataFrame, items: Any) -> pd.DataFrame:
    """With a column `curve` that tells an item's copies in groups and classes apart."""
    wanted = () if items is None else known_names("items", items, list(table["item"].unique()), "an item of this trait")
    table = table[table["item"].isin(wanted)] if wanted else table
    table = table[table["trait"] == table["trait"].iloc[0]]
    if apart := [name for name in wanted if name not in set(table["item"])]:
        raise ArgumentError(f"{apart[0]!r} measures another trait.", "Plot one trait's items at a time.")
    copy = pd.Series("", index=table.index)
    for key in (key for key in ("group", "class") if key in table):
        copy += f", {key} " + table[key].astype(str).replace(group_words(fit) if key == "group" else {})
    return table.assign(copy=copy, curve=table["item"] + copy)


def _panels_of(table: pd.DataFrame) -> list[pd.DataFrame]:
    if table.groupby("item")["category"].nunique().max() == 2:
        return [table]
    return [own for _, own in table.groupby("curve", sort=False)]


def _response_curves(fit: Fit, table: pd.DataFrame, figure: Plot) -> str:
    parts = _panels_of(table)
    if len(parts) > MOST_PANELS:
        raise LimitError(
            f"That would be {len(parts):,} panels; the limit is {MOST_PANELS}.", "Choose some with items=."
        )
    axes = panels(figure, len(parts))
    scales = {wording.categories(fit.graph, fit.system.node[item]) for item in table["item"].unique()}
    for k, (ax, own) in enumerate(zip(axes, parts, strict=True)):
        caption = _response_panel(fit, own, ax, with_legend=len(scales) > 1 or k == len(parts) - 1)
    return caption


def _response_panel(fit: Fit, table: pd.DataFrame, ax: Axes, with_legend: bool = True) -> str:
    trait, categories = wording.variable(fit.graph, table["trait"].iloc[0]), table.groupby("category", sort=False)
    ax.set_ylim(-0.02, 1.02)
    if table["curve"].nunique() == 1 and len(categories) > 2:
        node = fit.system.node[table["item"].iloc[0]]
        for k, (words, (_, own)) in enumerate(zip(wording.categories(fit.graph, node), categories, strict=True)):
            ax.plot(own["theta"], own["probability"], label=words, **stroke(k, len(categories), ordered=True))
        label(ax, trait, "Probability", _curve_words(fit, table))
        if with_legend:
            legend(ax, "Category", beside=True)
        return "The chance of each category, from the lowest (dark) to the highest (light)."
    higher = table[table["category"] == table.groupby("item")["category"].transform("last")]
    _item_lines(fit, higher, "probability", ax)
    label(ax, trait, "Probability of the higher category")
    if table["curve"].nunique() <= MOST_NAMED:
        legend(ax, "Item", beside=True)
    return "A steeper curve tells people apart better, and one further right is harder."


def _curve_words(fit: Fit, own: pd.DataFrame) -> str:
    return wording.outcome(fit.graph, fit.system.node[own["item"].iloc[0]]) + own["copy"].iloc[0]


def _item_lines(fit: Fit, table: pd.DataFrame, column: str, ax: Axes, many: str = BLUE) -> None:
    curves = table.groupby("curve", sort=False)
    for k, (_, own) in enumerate(curves):
        named = {"label": _curve_words(fit, own), "linewidth": 1.4, **stroke(k)}
        ax.plot(
            own["theta"], own[column], **(named if len(curves) <= MOST_NAMED else {"color": many, "linewidth": 0.7})
        )


def _information(fit: Fit, table: pd.DataFrame, ax: Axes) -> str:
    _item_lines(fit, table, "information", ax, GREY)
    for k, (copy, own) in enumerate(table.groupby("copy", sort=False)):
        total = own.groupby("theta", sort=False)["information"].sum()
        ax.plot(total.index, total, color=INK, linewidth=2.6, linestyle=("-", "--", ":")[k % 3], label=f"Sum{copy}")
    from_zero(ax)
    label(ax, wording.variable(fit.graph, table["trait"].iloc[0]), "Information")
    legend(ax, beside=True)
    return "Thin: one item. Thick: their sum, whose reciprocal square root is the standard error of measurement."


def item_displays(fitted: Fitted) -> Iterator[Display]:
    fit = fitted.fit
    if not item_results.applies(fit):
        return
    information = fit.item_information()

    def curves(trait: str, page: Sequence[str], figure: Plot) -> str:
        return _response_curves(fit, _of_one_trait(fit, fit.item_curves(trait=trait), page), figure)

    for trait, table in information.groupby("trait", sort=False):
        names, element = list(table["item"].unique()), f"the items of {trait}"
        for page, span in pages(names):
            subject = f"{trait}, {span}" if span else str(trait)
            yield Display("item_curves", subject, "Item response curves", element, partial(curves, str(trait), page))
        paint = in_one_panel(partial(_information, fit, _of_one_trait(fit, table, None)))
        yield Display("information_curves", str(trait), "Information curves", element, paint)
