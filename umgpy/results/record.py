"""A fit as plain data. It holds the estimates and each cluster's effects, and none of the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.binding import bind
from umgpy.data.bound import Bound
from umgpy.errors import DataError, FileError, UnsupportedError
from umgpy.estimation.estimate import Convergence, Uncertainty
from umgpy.grammar.findings import Finding
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import ParameterMap, copy_name
from umgpy.grammar.rules import require_well_formed
from umgpy.grammar.saved import FitRecord, SavedArray
from umgpy.likelihood.base import Absorbed, Effects
from umgpy.likelihood.compiled import Compiled
from umgpy.likelihood.compiler import arrange, compile_bound
from umgpy.results.basis import fingerprint_of, no_posterior
from umgpy.results.bounded import boundary_errors
from umgpy.results.fit import Fit
from umgpy.results.variance import FIXED, applies, row_level

_EDITED = "Was the file edited? Fit the model again."


def record_of(fit: Fit, *, for_file: bool = False) -> FitRecord:
    """A file gets no effects of single rows, such as factor scores, since the data can be worked out from those."""
    basis, uncertainty = fit.basis, fit.basis.uncertainty
    left_out = _row_plates(fit.parameters) if for_file or not basis.has_rows else ()
    kept = {plate: basis.effects[plate] for plate in basis.effects if plate not in left_out}
    effects = {
        plate: {
            "nodes": found.nodes,
            "ids": {str(name): _plain(column) for name, column in basis.ids(plate).items()},
            "mean": _saved(found.mean),
            "covariance": _saved(found.covariance),
        }
        for plate, found in kept.items()
    }
    return FitRecord(
        **{key: getattr(fit, key) for key in ("method", "integration", "loglik", "n_params", "n_obs", "losses")},
        nodes=basis.nodes,
        fingerprint=basis.fingerprint,
        params=fit.params.to_dict(),
        **asdict(fit.convergence),
        is_maximum=uncertainty.is_maximum,
        covariance=_saved(uncertainty.covariance),
        mean=[fit.parameters.names[position] for position in uncertainty.mean],
        mean_slopes=None if uncertainty.mean_slopes is None else _saved(uncertainty.mean_slopes),
        boundary_errors=_finite(boundary_errors(fit)),
        unit_shares=basis.unit_shares(fit),
        findings=fit.findings,
        statistics=_finite(fit.statistics),
        indices=_finite(basis.indices(fit)),
        mean_variances=_finite(fit.mean_variances),
        effects=effects,
        assignments=_saved(basis.assignments(fit)) if fit.system.classes else None,
        absorbed={cell: _saved(np.array(found)) for cell, found in basis.absorbed.items()},
        draws=None if fit.draws is None else _saved(fit.draws),
        columns={name: _saved(values) for name, values in fit.columns.items()},
    )


def _row_plates(parameters: ParameterMap) -> set[str]:
    """The plates that hold latent vertices but have no ids, so that no new row can belong to one of their units."""
    plates = (parameters.model.plate_by_name[node.plate] for node in parameters.system.nodes if not node.observed)
    return {plate.name for plate in plates if not (plate.column or plate.items)}


def restore(model: Model, record: FitRecord, data: Any = None) -> Fit:
    """The fit that a record describes. With its data it can also do what needs the rows."""
    require_well_formed(model)
    stored = Stored(model, record)
    if not stored.suits_its_graph:
        raise FileError("The saved estimates are not those of the saved graph.", _EDITED)
    if data is not None:
        stored = replace(stored, rows=_recompiled(stored, data))
    fit = Fit(
        stored,
        record.method,
        record.integration,
        stored.values,
        record.loglik,
        record.n_params,
        record.n_obs,
        Convergence(record.status, record.iterations, record.distance, record.boundary),
        tuple(Finding(**asdict(finding)) for finding in record.findings),
        record.losses,
        _with_nan(record.statistics),
        stored.draws,
        {name: _array(values) for name, values in record.columns.items()},
    )
    if applies(fit) and (cut := {FIXED, row_level(fit)} - record.mean_variances.keys()):
        raise FileError(f"The saved fit lacks its entry {min(cut)!r} in fit.mean_variances.", _EDITED)
    return fit


@dataclass(frozen=True, eq=False)
class Stored:
    model: Model
    record: FitRecord
    rows: Compiled | None = None

    @property
    def suits_its_graph(self) -> bool:
        record, names = self.record, self.parameters.names
        return (
            set(names) == record.params.keys()
            and record.covariance.shape == (len(names),) * 2
            and (record.assignments is None or record.assignments.shape == (len(self.parameters.classes),) * 2)
            and all(plate.size is not None for plate in self.model.plates if plate.column or plate.items)
            and all(len(plate.units) == plate.size for plate in self.model.plates if plate.units)
            and all(each.ids and self._node_names.issuperset(each.nodes) for each in record.effects.values())
            and record.absorbed.keys() <= self.parameters.system.cell.keys()
        )

    @property
    def _node_names(self) -> set[str]:
        """With an indicator for each latent class."""
        classes = (vertex for vertex in self.model.latents if vertex.is_class)
        indicators = (copy_name(each.name, latent_class=level) for each in classes for level in each.levels or ())
        return {*(node.name for node in self.parameters.system.nodes), *indicators}

    @property
    def has_rows(self) -> bool:
        return self.rows is not None

    @property
    def compiled(self) -> Compiled:
        if self.rows is None:
            raise UnsupportedError(
                "This needs the analysed rows, and a saved fit holds none.", "Open it with load(path, data=...)."
            )
        return self.rows

    @property
    def nodes(self) -> int | None:
        return self.record.nodes

    @property
    def fingerprint(self) -> str:
        return self.record.fingerprint

    @cached_property
    def parameters(self) -> ParameterMap:
        return arrange(self.model.replace(values=()))[1]

    @cached_property
    def order(self) -> Array:
        """Where the file keeps each parameter."""
        return pd.Index(list(self.record.params)).get_indexer(list(self.parameters.names))

    @cached_property
    def values(self) -> Array:
        return np.array([self.record.params[name] for name in self.parameters.names])

    @cached_property
    def draws(self) -> Array | None:
        return None if self.record.draws is None else _array(self.record.draws)[self.order]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        record = self.record
        mean = np.array([self.parameters.index[name] for name in record.mean], dtype=np.intp)
        slopes = None if record.mean_slopes is None else _array(record.mean_slopes)
        covariance, errors = (
            _array(record.covariance)[np.ix_(self.order, self.order)],
            _with_nan(record.boundary_errors),
        )
        unbounded = np.diag([errors.get(name, 0.0) ** 2 for name in self.parameters.names]) if errors else None
        return Uncertainty(covariance, record.is_maximum, mean, slopes, unbounded)

    @cached_property
    def effects(self) -> Mapping[str, Effects]:
        return _StoredEffects(self)

    @cached_property
    def effects_from_rows(self) -> Mapping[str, Effects]:
        if self.draws is None:
            return self.compiled.effects(self.values)
        from umgpy.estimation.bayes.sample import averaged_effects

        return averaged_effects(self.compiled, self.draws)

    @cached_property
    def absorbed(self) -> Mapping[str, Absorbed]:
        return {cell: Absorbed(*_array(both)) for cell, both in self.record.absorbed.items()}

    def ids(self, plate: str) -> pd.DataFrame:
        if plate not in self.record.effects:
            return self.compiled.bound.units[plate].ids
        return pd.DataFrame({name: list(values) for name, values in self.record.effects[plate].ids.items()})

    def assignments(self, fit: Fit) -> Array:
        from umgpy.results.classes import assignments

        return assignments(fit) if self.record.assignments is None else _array(self.record.assignments)

    def posterior(self, fit: Fit) -> Any:
        if fit.draws is None:
            raise no_posterior(fit.method)
        from umgpy.results.posterior import from_saved_draws

        return from_saved_draws(fit)

    def indices(self, fit: Fit) -> Mapping[str, float]:
        saved = self.record.indices
        counts = {key: int(value) for key in ("df", "baseline_df") if (value := saved.get(key)) is not None}
        return _Entries(_with_nan(saved) | counts)

    def standardised(self, fit: Fit) -> Mapping[str, float]:
        return {value.name: value.standardised for value in self.model.values if value.standardised is not None}

    def mean_variances(self, fit: Fit) -> Mapping[str, float]:
        return _with_nan(self.record.mean_variances)

    def unit_shares(self, fit: Fit) -> Mapping[str, float]:
        return self.record.unit_shares


class _StoredEffects(Mapping[str, Effects]):
    """Those of the record. Those of single rows are worked out again, which needs the rows."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        saved = stored.record.effects.items()
        self.saved = _Entries({p: Effects(each.nodes, _array(each.mean), _array(each.covariance)) for p, each in saved})
        self.plates = dict.fromkeys([*self.saved, *sorted(_row_plates(stored.parameters))])

    def __getitem__(self, plate: str) -> Effects:
        is_unsaved = plate in self.plates and plate not in self.saved
        return self.stored.effects_from_rows[plate] if is_unsaved else self.saved[plate]

    def __contains__(self, plate: object) -> bool:
        return plate in self.plates

    def __iter__(self) -> Iterator[str]:
        return iter(self.plates)

    def __len__(self) -> int:
        return len(self.plates)


def _recompiled(stored: Stored, data: Any) -> Compiled:
    record, graph = stored.record, stored.parameters.model
    bound = data if isinstance(data, Bound) else bind(graph, data)
    if bound.n_rows > record.n_obs and len(stored.parameters.system.outcomes) > 1:
        bound = bind(graph, data, missing="listwise")
    compiled = replace(compile_bound(bound, record.nodes), restricted=record.method == "REML")
    same = fingerprint_of(compiled) == record.fingerprint and compiled.names == stored.parameters.names
    if not same or (record.draws is None and not np.isclose(compiled.loglik(record.params), record.loglik, 1e-8, 0.05)):
        raise DataError(
            f"These are not the data that the saved fit was made from ({record.n_obs:,} rows).",
            "Load it without data, or fit its model to these.",
        )
    # The fit's own quadrature was refined at its estimates too.
    return (record.draws is None and compiled.refined(stored.values)) or compiled


def _saved(array: Array) -> SavedArray:
    values = np.ravel(array)
    return SavedArray(shape=array.shape, values=np.where(np.isfinite(values), values, None).tolist())  # type: ignore[call-overload]


def _array(saved: SavedArray) -> Array:
    return np.array(saved.values, dtype=float).reshape(saved.shape)


def _finite(numbers: Mapping[str, float]) -> dict[str, float | None]:
    return {key: np.asarray(value).item() if np.isfinite(value) else None for key, value in numbers.items()}


def _with_nan(numbers: Mapping[str, float | None]) -> dict[str, float]:
    return _Entries({key: np.nan if value is None else value for key, value in numbers.items()})


class _Entries(dict[str, Any]):
    """A part of the record. What a view asks for and does not find was cut from the file."""

    def __missing__(self, key: str) -> Any:
        raise FileError(f"The saved fit lacks its entry {key!r}.", _EDITED)


def _plain(column: pd.Series) -> list[Any]:
    return [value if isinstance(value, int | float) else str(value) for value in column.tolist()]
