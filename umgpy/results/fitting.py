"""From a model and data to a fit."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from umgpy.data.binding import bind, columns_read
from umgpy.data.bound import Bound
from umgpy.data.frames import as_frame
from umgpy.data.large import is_dask, is_many_files, is_parquet
from umgpy.data.moments import holds_moments
from umgpy.errors import ArgumentError, require_choice
from umgpy.estimation.methods import METHODS, Options, estimate
from umgpy.grammar.model import Model
from umgpy.grammar.rules import require_well_formed
from umgpy.likelihood.compiler import compile_bound
from umgpy.notation.source import as_model
from umgpy.results.fit import Fit


def fit(
    model: Model | Fit | str,
    data: Any,
    *,
    method: str | None = None,
    nodes: int | None = None,
    missing: str | None = None,
    starts: int | None = None,
    rng: Any = None,
    executor: Executor | None = None,
    sampling: Mapping[str, Any] | None = None,
    **formula_options: Any,
) -> Fit:
    """Fit a model, or a formula with `from_formula`'s options, to a data frame or file.

    A pattern such as "pupils/*.parquet", a folder, a list of files or a Dask frame is streamed, and never held whole.

    `method` is "REML" (the default for a linear model with one outcome), "ML", or with priors "NUTS" or "MAP".
    `nodes` sets the quadrature, where 1 is Laplace; left out, as many are used as the estimates need.
    `missing` is "fiml" (the default with several outcomes) or "listwise".
    `starts` is the number of random starts for latent classes, which an `executor` can run side by side.
    `sampling` holds the sampler's settings, such as {"draws": 2000}.
    """
    source = model.graph if isinstance(model, Fit) else model
    graph = as_model(source, None if holds_moments(data) else data, settle=False, **formula_options)
    require_well_formed(graph)
    chosen = None if method is None else require_choice("method", method, METHODS)
    options = Options(chosen, starts, rng, executor, sampling)
    if holds_moments(data):
        from umgpy.results.sem.from_moments import fit_moments

        return fit_moments(graph, data, options, nodes, missing)
    if _is_streamed(graph, data):
        from umgpy.results.streamed import fit_streamed

        return fit_streamed(graph, data, options, nodes, missing)
    return fit_bound(bind(graph, data, missing=missing), options, nodes)


def _is_streamed(model: Model, data: Any) -> bool:
    if is_dask(data) or is_many_files(data):
        return True
    if not is_parquet(data):
        return False
    from umgpy.data.streaming.sources import is_too_large

    return is_too_large(data, columns_read(model))


def fit_bound(bound: Bound, options: Options | None = None, nodes: int | None = None) -> Fit:
    return Fit.of(estimate(compile_bound(bound, nodes), options or Options()))


def fit_all(models: Sequence[Any] | Mapping[str, Any], data: Any, **options: Any) -> list[Fit] | dict[str, Fit]:
    """Fit several models to the rows that all of them can use, so that the fits can be compared.

    The fits come back as the models came: in a list, or by name. The options are those of `fit`.
    """
    if isinstance(models, str | Model) or not isinstance(models, Sequence | Mapping) or not models:
        raise ArgumentError("fit_all takes a list or a dict of models.", "For a single model use fit.")
    of_fit = {key: options.pop(key) for key in list(options) if key in (fit.__kwdefaults__ or ())}
    graphs = [
        as_model(each, data, settle=False, **options)
        for each in (models.values() if isinstance(models, Mapping) else models)
    ]
    for graph in graphs:
        require_well_formed(graph)
    frame = as_frame(data, [name for graph in graphs for name in columns_read(graph)])
    usable, losses = np.ones(len(frame), dtype=bool), dict[str, int]()
    for graph in graphs:
        bound = bind(graph, frame, missing=of_fit.get("missing"))
        rows = bound.rows if bound.sources is None else bound.sources
        usable &= np.isin(np.arange(len(frame)), rows)
        losses |= bound.losses
    fits = [fit(graph, frame[usable], **of_fit).on_common_rows(usable, frame.index, losses) for graph in graphs]
    return dict(zip(models, fits, strict=True)) if isinstance(models, Mapping) else fits
