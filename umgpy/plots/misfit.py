"""What a model of several outcomes misses of their correlations."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from umgpy.grammar import wording
from umgpy.grammar.system import Node
from umgpy.plots.displays import Display
from umgpy.plots.fitted import Fitted, group_words
from umgpy.plots.recipes.marks import colour_bar, heat_map, label, square_panels
from umgpy.plots.recipes.statistics import correlations
from umgpy.plots.style import Plot
from umgpy.results import sem
from umgpy.results.fit import Fit

MOST_MATRICES = 6


def residual_correlations(fitted: Fitted) -> Iterator[Display]:
    nodes = fitted.structure.scored
    is_structure = len(nodes) > 1 and sem.applies(fitted.fit) and fitted.fit.basis.indices(fitted.fit)

    def paint(figure: Plot) -> str:
        tables = _exact_residuals(fitted.fit) if is_structure else {"": _simulated_residuals(fitted, nodes)}
        shown = dict(list(tables.items())[:MOST_MATRICES])
        axes = square_panels(figure, len(shown), max(map(len, shown.values())))
        limit = max(0.2, *(np.abs(np.nan_to_num(table.to_numpy())).max() for table in shown.values()))
        for ax, (title, table) in zip(axes, shown.items(), strict=True):
            matrix = np.where(np.eye(len(table)), np.nan, table.to_numpy())
            image = heat_map(ax, matrix, [wording.variable(fitted.fit.graph, name) for name in table], limit)
            label(ax, "Variable", "Variable", title)
        colour_bar(axes, image, "Observed − implied")
        how = "" if is_structure else f" The model's are averages over simulated data sets. {fitted.sample[1]}"
        cut = f" The first {len(shown)} of {len(tables)} matrices." * (len(shown) < len(tables))
        return f"Blue: the two go together more than the model says. Red: less.{how}{cut}"

    if len(nodes) > 1 and fitted.has_rows:
        yield Display(
            "residual_correlations", "", "Residual correlations", "the edges that the graph leaves out", paint
        )


def _exact_residuals(fit: Fit) -> dict[str, pd.DataFrame]:
    table = sem.residual_correlations(fit)
    if table.index.nlevels == 1:
        return {"": table}
    table = table.rename(index=group_words(fit), level=0) if table.index.names[0] == "group" else table
    parts = table.groupby(table.index.droplevel(-1), sort=False)
    return {", ".join(map(str, np.ravel(key))): part[part.index.get_level_values(-1)] for key, part in parts}


def _simulated_residuals(fitted: Fitted, nodes: Sequence[Node]) -> pd.DataFrame:
    names = [node.name for node in nodes]
    observed = correlations(np.column_stack([fitted.sample[0].columns[name] for name in names]))
    drawn = np.array(
        [correlations(np.array(each).T) for each in zip(*(fitted.simulated[n] for n in names), strict=True)]
    )
    return pd.DataFrame(observed - np.nan_to_num(drawn).mean(axis=0), names, names)
