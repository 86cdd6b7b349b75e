"""From a table of relations to a graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from umgpy.errors import ArgumentError, ModelError, UnsupportedError, listing
from umgpy.grammar.arguments import Namer
from umgpy.grammar.base import Reference
from umgpy.grammar.builders import computed, covariance, covariate, dependence, latent, observed
from umgpy.grammar.elements import Block, Edge, Plate, Vertex
from umgpy.grammar.expressions import Expression
from umgpy.grammar.model import Model
from umgpy.notation.lavaan.defaults import Entry, Level, levels_of
from umgpy.notation.lavaan.parameters import Parameters, Row
from umgpy.notation.lavaan.scales import with_residual_variances
from umgpy.notation.lavaan.table import Options, Relation, Table, require_few_parameters

GEOMIN_EPSILON = 0.001
_NORMAL: dict[str, Any] = {"family": "normal", "link": "identity", "support": "continuous"}
_PART = {1: "within", 2: "between"}


def build(table: Table, options: Options) -> Model:
    """The graph of these relations, with lavaan's defaults for all that they leave unsaid."""
    return _Builder(table, options).model()


def _group_count(table: Table, options: Options) -> int | None:
    """How many groups the table describes, if it says."""
    counts = {len(each.settings) for each in table.relations} - {1}
    if (counts or table.groups) and not options.group:
        raise ArgumentError("The syntax describes several groups.", "Name their column with group=.")
    if counts and table.groups:
        raise ModelError("c() has no meaning inside a group: block.")
    if len(counts) > 1:
        raise ModelError(f"Every c() needs one entry for each group, but they have {listing(sorted(counts))}.")
    return len(table.groups) or max(counts, default=None)


class _Builder:
    def __init__(self, table: Table, options: Options) -> None:
        if not options.cluster and any(each.level == 2 or each.slope for each in table.relations):
            raise ArgumentError("The syntax has two levels.", "Name the column of cluster ids with cluster=.")
        self.table, self.options = table, options
        self.count = _group_count(table, options)
        # Until the data count the groups, a second one stands for all but the first.
        n_groups = self.count or (2 if options.group else 1)
        require_few_parameters(n_groups * len(table.relations))
        self.groups = [levels_of(table, options, group) for group in range(n_groups)]
        self.levels = self.groups[0]
        self.require_same_variables()
        self.names = Namer(name for level in self.levels for name in (*level.observed, *level.latent, *level.products))
        ids = [column for column in (options.group, options.cluster) if column]
        for column in ids:
            if any(column in level.observed for level in self.levels):
                raise ArgumentError(f"{column!r} labels the groups or clusters, so it cannot also be in the model.")
        self.plate_at = {1: Namer(ids).fresh("person"), 2: options.cluster}
        twice = (
            set.intersection(*({*level.observed, *level.latent} for level in self.levels)) if options.cluster else ()
        )
        self.parts = {
            (level.number, name): self.names.fresh(f"{name}_{_PART[level.number]}")
            for level in self.levels
            for name in (*level.observed, *level.latent)
            if name in twice
        }
        self.scaled: dict[str, Reference] = {}
        """The ordered outcomes whose residual variance is not simply 1, each with that variance."""
        self.slots: dict[str, dict[str, Any]] = defaultdict(dict)

    def require_same_variables(self) -> None:
        for heading, levels in zip(self.table.groups, self.groups, strict=False):
            for first, level in zip(self.levels, levels, strict=True):
                for role in ("observed", "covariates", "latent", "products", "exploratory", "slopes"):
                    if odd := set(getattr(first, role)) ^ set(getattr(level, role)):
                        raise UnsupportedError(
                            f"{listing(sorted(odd))} must play the same part in group {heading!r} as in the first.",
                            "Name it in every block; a coefficient can be fixed as in 0*x.",
                        )

    def model(self) -> Model:
        rows = self.rows()
        self.require_effect({entry.kind for row in rows for entry in row})
        numbered = [str(k + 1) for k in range(len(self.groups))]
        named = self.table.groups and self.table.groups != numbered
        units: list[Any] = self.table.groups if named else list(range(len(self.groups)))
        parameters = Parameters(self.table, self.options, rows, units, self.names)
        edges = [edge for row in rows for edge in self.place(row[0].relation, parameters, row)]
        edges += [
            dependence(part, name, coefficient=1)
            for (_, name), part in self.parts.items()
            if name in self.levels[0].split
        ]
        vertices = [vertex for level in self.levels for vertex in self.variables(level)]
        vertices += parameters.declare()
        vertices, edges = with_residual_variances(vertices, edges, self.scaled)
        return Model(plates=self.plates(), vertices=vertices, edges=edges, blocks=self.blocks())

    def rows(self) -> list[Row]:
        found: dict[object, dict[int, Entry]] = defaultdict(dict)
        for group, levels in enumerate(self.groups):
            for level in levels:
                for entry in level.entries(group):
                    found[entry.relation.key][group] = entry
            require_few_parameters(len(found) * len(self.groups))
        rows: list[Row] = []
        for own in found.values():
            absent = next(iter(own.values()))._replace(value=0.0, label=None, kind="")
            if len(own) < len(self.groups):  # a path that some groups lack is zero there, and not tied to that zero
                own = {group: entry._replace(kind="") for group, entry in own.items()}
            rows.append([own.get(group, absent) for group in range(len(self.groups))])
        return rows

    def require_effect(self, kinds: set[str]) -> None:
        if self.options.std_lv and not any(level.latent for level in self.levels):
            raise ArgumentError("std_lv=True has no effect: the model has no latent variable.")
        if (equal := self.options.group_equal) and kinds.isdisjoint(equal):
            raise ArgumentError(f"group_equal names {listing(equal)}, but the model has no such parameter.")

    def vertex_name(self, level: int, name: str) -> str:
        return self.parts.get((level, name), name)

    def place(self, relation: Relation, parameters: Parameters, row: Row) -> Iterator[Edge]:
        """Put one relation in the graph: as an edge, or in a slot of its variable's distribution."""
        lhs, rhs = (self.vertex_name(relation.level, name) for name in (relation.lhs, relation.rhs))
        reference: Reference = relation.slope or parameters.of(row)
        if relation.op == "|":
            self.slots[relation.lhs]["thresholds"] = reference
        elif relation.op == "~1":
            self.slots[lhs]["intercept"] = reference
        elif relation.is_variance:
            self.slots[lhs]["variance"] = reference
        elif relation.op == "~~":
            yield from [covariance(lhs, rhs, coefficient=reference)] if reference else []
        else:
            source, target = (lhs, rhs) if relation.op == "=~" else (rhs, lhs)
            latents = self.levels[relation.level - 1].latent
            regression = relation.op == "~" and relation.rhs in latents and relation.lhs not in latents
            yield dependence(source, target, coefficient=reference, regression=regression)

    def variables(self, level: Level) -> Iterator[Vertex]:
        plate = self.plate_at[level.number]
        for name in level.latent:
            own = self.vertex_name(level.number, name)
            yield latent(own, plate=plate, **_NORMAL, **self.slots[own])
        for name in level.observed:
            own = self.vertex_name(level.number, name)
            slots = self.slots[own]
            if name in level.ordered and level.number == 1:
                if slots["variance"] != 1:
                    self.scaled[name] = slots["variance"]
                slots["variance"] = 0.0 if own != name else None
            if name in level.covariates:
                yield covariate(name, plate)
            elif own == name:
                yield self.outcome(level, name, slots)
            else:
                yield latent(own, plate=plate, **_NORMAL, **slots)
                if level.number == 1:
                    whole = {"intercept": 0.0, "variance": None if name in level.ordered else 0.0}
                    yield self.outcome(level, name, self.slots[name] | whole)
        for name, parts in level.products.items():
            yield computed(name, Expression(op="interaction", args=parts), plate=plate)

    def outcome(self, level: Level, name: str, slots: dict[str, Any]) -> Vertex:
        family: dict[str, Any] = {"family": "ordinal", "link": "probit"} if name in level.ordered else _NORMAL
        return observed(name, plate=self.plate_at[level.number], **family, **slots)

    def plates(self) -> list[Plate]:
        group, cluster = self.options.group, self.options.cluster
        plates = [Plate(name=group, index="g", column=group, size=self.count)] if group else []
        plates += [Plate(name=cluster, index="j", column=cluster, within=group)] if cluster else []
        return [*plates, Plate(name=self.plate_at[1], index="i", within=cluster or group)]

    def blocks(self) -> list[Block]:
        names = Namer(self.names.taken)
        return [
            Block(
                name=names.fresh(block),
                vertices=[self.vertex_name(level.number, f) for f, own in level.exploratory.items() if own == block],
                indicators=list(
                    dict.fromkeys(
                        self.vertex_name(level.number, e.rhs) for e in level.stated if e.efa == block and e.rhs
                    )
                ),
                rotation="geomin",
                epsilon=GEOMIN_EPSILON,
            )
            for level in self.levels
            for block in level.blocks
        ]
