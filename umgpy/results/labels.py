"""Parameters in the words of the data's variable and value labels."""

from collections import Counter
from collections.abc import Iterator, Mapping

from umgpy.grammar import wording
from umgpy.grammar.families import PER_CATEGORY
from umgpy.grammar.model import Model
from umgpy.grammar.parameters import ParameterMap, copy_name
from umgpy.grammar.system import Column, Feature, Node, System


def parameter_labels(parameters: ParameterMap) -> dict[str, str]:
    """By name, for each parameter of a labelled variable, item or group."""
    model = parameters.model
    is_labelled = any(vertex.label or vertex.level_labels or vertex.item_level_labels for vertex in model.vertices)
    if not (is_labelled or any(plate.unit_words for plate in model.plates)):
        return {}
    labels = _cell_labels(model, parameters.system)
    words = {plate: wording.units(model, plate) for plate in parameters.units}
    for name, cell, unit, latent_class, _ in parameters.free + parameters.defined:
        group = None if unit is None or not cell.per_unit else parameters.units[cell.per_unit][unit]
        group = group and words[str(cell.per_unit)].get(group, group)
        copy = copy_name("", group, None if latent_class is None else parameters.classes[latent_class])
        if copy and (group or unit is None) and (cell.name in labels or cell.name + copy != name):
            labels[name] = f"{labels.get(cell.name, cell.name)} {copy}"
    return labels


def _cell_labels(model: Model, system: System) -> dict[str, str]:
    multiplies = {term.source: term.feature for term in reversed(system.terms) if term.source and term.feature}
    for term in reversed(system.terms):
        if term.source and term.target in multiplies:
            multiplies.setdefault(term.source, multiplies[term.target])
    labels, uses = {}, Counter[object](term.coefficient for term in system.terms)
    for term in system.terms:
        if term.slot != "mean" or not isinstance(term.coefficient, str):
            continue
        columns = [*multiplies.get(term.target, ()), *term.feature]
        columns += [Column(system.node[term.source].vertex)] if term.source else []
        words = [_words(model, column) for column in columns]
        node = system.node[term.target]
        names_target = len(system.outcomes) > 1 and (node.item is None or uses[term.coefficient] == 1)
        target = _node_words(model, node)
        if any(words) or (names_target and target):
            text = " × ".join(word or c.vertex + c.part for word, c in zip(words, columns, strict=True)) or "Intercept"
            text = f"{text} → {target or node.name}" if names_target else text
            is_by_category = node.observed and node.distribution.family in PER_CATEGORY
            labels[term.coefficient] = (
                f"{wording.categories(model, node)[term.category]}: {text}" if is_by_category else text
            )
    return labels | _spread_labels(model, system, multiplies) | dict(_category_labels(model, system, uses))


def _category_labels(model: Model, system: System, uses: Mapping[object, int]) -> Iterator[tuple[str, str]]:
    """Thresholds and proportions."""
    for term in system.terms:
        node = system.node[term.target]
        if term.slot not in ("thresholds", "proportions") or term.feature or uses[term.coefficient] > 1:
            continue
        name, levels = wording.outcome(model, node), wording.categories(model, node)
        if (
            isinstance(term.coefficient, str)
            and node.observed
            and levels
            and (name, levels) != (node.name, node.levels)
        ):
            step = wording.threshold(model, node, term.category)
            chance = f"P({name} = {levels[term.category]})"
            yield term.coefficient, f"{name}: {step}" if term.slot == "thresholds" else chance


def _node_words(model: Model, node: Node) -> str | None:
    """The within or between part of a variable is called after the whole."""
    if node.item is not None:
        return None if (words := wording.outcome(model, node)) == node.name else words
    edges = model.edges_from(node.vertex) if not node.observed else ()
    whole = model.by_name[edges[0].target] if len(edges) == 1 and edges[0].coefficient == 1 else None
    if whole and whole.label and whole.distribution and whole.distribution.variance == 0:
        return f"{whole.label}|{node.plate}"
    return _words(model, Column(node.vertex))


def _spread_labels(model: Model, system: System, multiplies: Mapping[str, Feature]) -> dict[str, str]:
    """A random slope is called after its predictor, as in var(Hours of homework|school)."""
    words = {}
    for node in system.nodes:
        own = [_words(model, column) for column in multiplies.get(node.name, ())] or [_node_words(model, node)]
        if (
            all(own)
            and node.item is None
            and not any(term.category for term in system.terms if term.source == node.name)
        ):
            words[node.name] = " × ".join(map(str, own)) + f"|{node.plate}" * (node.name in multiplies)
    spreads = [(t.coefficient, "var", [t.target]) for t in system.terms if t.slot == "variance" and not t.feature]
    spreads += [(each.coefficient, "cov", [each.first, each.second]) for each in system.covariances]
    uses = Counter(name for name, _, _ in spreads)
    return {
        name: f"{kind}({', '.join(words.get(node, node) for node in nodes)})"
        for name, kind, nodes in spreads
        if isinstance(name, str) and uses[name] == 1 and system.cell[name].kind in ("variance", "covariance")
        if not words.keys().isdisjoint(nodes)
    }


def _words(model: Model, column: Column) -> str | None:
    if column.form == "unit":
        word = wording.units(model, column.vertex).get(column.part)
        return word and f"{column.vertex}: {word}"
    vertex = model.by_name.get(column.vertex)
    if vertex is None or not (vertex.label or vertex.level_labels):
        return None
    level = wording.levels(model, vertex.name)[column.index] if column.form == "indicator" else column.part
    return f"{wording.variable(model, vertex.name)}: {level}" if level else vertex.label
