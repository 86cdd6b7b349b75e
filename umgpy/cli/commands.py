"""The commands: each reads MODEL and DATA, calls the library, and prints or saves what comes back."""

from pathlib import Path
from typing import Annotated, Any

import typer

import umgpy as umg
from umgpy.cli import outputs
from umgpy.cli.inputs import all_data_of, data_of, model_or_fit, read_once
from umgpy.cli.options import Drawing, Fitting, Formula, Lavaan, Reading, with_groups
from umgpy.errors import ArgumentError, LimitError
from umgpy.files import ending_of

app = typer.Typer(
    help="Write a statistical model once, then check, draw, plot and fit it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A decorated traceback would print the data.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Source = Annotated[
    str, typer.Argument(metavar="MODEL", help="A formula or lavaan syntax, a text file of either, or a .json file.")
]
Data = Annotated[str | None, typer.Argument(metavar="DATA", help="A data file or a bundled data set's name.")]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="DATA", help="A data file or a bundled data set; or a folder, pattern or files to stream."),
]
Target = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to save the result.")]
Targets = Annotated[
    list[Path] | None, typer.Option("--output", "-o", metavar="FILE", help="Where to save; may be given again.")
]

_PICTURES = (".svg", ".pdf", ".png")
_TIDY = (".csv", ".tsv", ".xlsx")
_TABLES = (".txt", ".html", ".tex", ".docx")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        outputs.show(f"umgpy {version('umgpy')}")
        raise typer.Exit


@app.callback()
def _before(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Only holds --version."""


@app.command()
@with_groups
def check(
    model: Source, data: Data = None, output: Target = None, *, formula: Formula, lavaan: Lavaan, reading: Reading
) -> None:
    """Say whether the model is well formed, suits the data, and is identified."""
    outputs.check_targets([output] if output else [], None, model, data)
    table = data_of(data, reading)
    graph = model_or_fit(model, formula, lavaan, table)
    table = read_once(table, graph)
    verdict = umg.validate(graph, table)
    parts: list[object] = [verdict]
    is_ok = verdict.ok
    if is_ok:
        graph = _on(graph, table)
        identification = umg.identify(graph)
        parts += [identification, _independencies(graph, table)]
        is_ok = identification.ok
    outputs.show_or_save("\n\n".join(map(str, parts)), output)
    raise typer.Exit(0 if is_ok else 1)


@app.command()
@with_groups
def draw(
    model: Source,
    data: Data = None,
    output: Targets = None,
    *,
    drawing: Drawing,
    formula: Formula,
    lavaan: Lavaan,
    reading: Reading,
) -> None:
    """Save the diagram. DATA shows each variable's level and kind."""
    targets = output or [outputs.unused("model", ".svg")]
    outputs.check_targets(targets, None, model, data)
    diagram = umg.draw(_settled(model, data_of(data, reading), formula, lavaan), **drawing.given())
    for target in targets:
        diagram.save(target)
        outputs.saved(target)


@app.command()
@with_groups
def eda(
    model: Source, data: Data = None, output: Target = None, *, formula: Formula, lavaan: Lavaan, reading: Reading
) -> None:
    """Save the plots of the data that the model calls for, in a folder or one .pdf."""
    target = output or outputs.unused("eda")
    outputs.check_targets([target], None, model, data)
    table = _needed(data_of(data, reading))
    figures = umg.eda(model_or_fit(model, formula, lavaan, table), table)
    if not figures:
        raise ArgumentError("Nothing in this model calls for a plot.")
    for path in figures.save(target):
        outputs.saved(path)


@app.command()
@with_groups
def fit(
    model: Source,
    data: Files = None,
    output: Targets = None,
    *,
    fitting: Fitting,
    formula: Formula,
    lavaan: Lavaan,
    reading: Reading,
) -> None:
    """Fit the model and print the summary.

    -o saves by ending: the fit (.json), its estimates (.csv, .tsv, .xlsx), a table (.txt, .html, .tex, .docx), or
    the diagram with estimates (.svg, .pdf, .png).
    """
    outputs.check_targets(output or [], (".json", *_TIDY, *_TABLES, *_PICTURES), model, *data or ())
    result = _fitted(model, all_data_of(data or [], reading), fitting, formula, lavaan)
    outputs.show(result.summary())
    for target in output or []:
        _save_fit(result, target)
        outputs.saved(target)
    _require_convergence(result)


@app.command()
@with_groups
def equations(
    model: Source,
    data: Data = None,
    output: Target = None,
    view: Annotated[str, typer.Option(help="hierarchical, mixed, matrix, marginal or factorisation.")] = "hierarchical",
    notation: Annotated[str, typer.Option(help="textbook, raudenbush-bryk or mlwin.")] = "textbook",
    *,
    formula: Formula,
    lavaan: Lavaan,
    reading: Reading,
) -> None:
    """Print the model's equations. -o saves them by ending, such as .txt or .tex."""
    outputs.check_targets([output] if output else [], None, model, data)
    written = umg.equations(_settled(model, data_of(data, reading), formula, lavaan), view, notation=notation)
    if output is None:
        outputs.show(written)
    else:
        outputs.saved(written.save(output))


@app.command()
@with_groups
def syntax(
    model: Source,
    data: Data = None,
    output: Target = None,
    program: Annotated[
        str, typer.Option(help="lme4, nlme, sas, spss, stata, mplus, hlm, jasp, lavaan, brms or statsmodels.")
    ] = "lme4",
    *,
    formula: Formula,
    lavaan: Lavaan,
    reading: Reading,
) -> None:
    """Print the model in another program's syntax."""
    outputs.check_targets([output] if output else [], None, model, data)
    outputs.show_or_save(umg.to_syntax(_settled(model, data_of(data, reading), formula, lavaan), program), output)


@app.command()
@with_groups
def report(
    model: Source,
    data: Data = None,
    output: Target = None,
    *,
    fitting: Fitting,
    formula: Formula,
    lavaan: Lavaan,
    reading: Reading,
) -> None:
    """Fit the model and save one self-contained web page about it."""
    target = output or outputs.unused("report", ".html")
    outputs.check_targets([target], (".html", ".htm"), model, data)
    result = _fitted(model, data_of(data, reading), fitting, formula, lavaan)
    umg.report(result).save(target)
    outputs.saved(target)
    _require_convergence(result)


@app.command(name="table")
def table_of(
    fits: Annotated[list[str], typer.Argument(metavar="FIT...", help="Fits that `fit -o` saved as .json.")],
    output: Target = None,
) -> None:
    """Print a paper's table with a column for each fit, headed by its file's name. -o saves it, as .docx for one."""
    outputs.check_targets([output] if output else [], (*_TABLES, *_TIDY), *fits)
    stems = [Path(name).stem for name in fits]
    headings = stems if len(set(stems)) == len(stems) else fits
    table = umg.table({heading: _saved_fit(name) for heading, name in zip(headings, fits, strict=True)})
    if output is None:
        outputs.show(table)
    else:
        outputs.saved(table.save(output))


@app.command()
def datasets() -> None:
    """List the bundled data sets."""
    for each in umg.datasets.catalogue().itertuples():
        outputs.show(f"{each.name:<15}{each.about}\n{'':<15}{each.credit}; from {each.origin}, {each.licence}")


def _independencies(graph: Any, table: Any) -> str:
    """What the graph rules out and, where the data can speak to it, what they say."""
    try:
        claims = umg.independencies(graph)
    except LimitError as error:
        return str(error)
    if not claims:
        return "The graph implies no conditional independencies."
    lines = [f"  {claim}" for claim in claims]
    heading = "The graph implies these independencies (_||_ is 'independent of', | is 'given')."
    if table is not None and (tested := umg.check_independencies(graph, table).dropna(subset="p")).size:
        results = {(each.x, each.y): f"   p = {each.p:.3g}, Holm {each.p_holm:.3g}" for each in tested.itertuples()}
        lines = [line + results.get((claim.x, claim.y), "") for line, claim in zip(lines, claims, strict=True)]
        heading += " A small p speaks against the graph."
    return "\n".join([heading, *lines])


def _needed(table: Any) -> Any:
    if table is None:
        raise ArgumentError("This command needs DATA.", "Give a file, or one of the names that `umgpy datasets` lists.")
    return table


def _on(graph: Any, table: Any) -> Any:
    """The model with what the data show filled in."""
    if table is None:
        return graph
    from umgpy.data.binding import described
    from umgpy.notation.source import as_written

    return described(as_written(graph), table)


def _settled(source: str, table: Any, formula: Formula, lavaan: Lavaan) -> Any:
    graph = model_or_fit(source, formula, lavaan, table)
    if table is not None and not isinstance(graph, umg.Model):
        raise ArgumentError("DATA can have no effect: a saved fit is shown as it was fitted.", "Leave DATA out.")
    return _on(graph, table)


def _fitted(source: str, table: Any, fitting: Fitting, formula: Formula, lavaan: Lavaan) -> Any:
    graph = model_or_fit(source, formula, lavaan, table)
    if table is None and not isinstance(graph, umg.Model):
        fitting.refuse("without DATA a saved fit is shown, not fitted again")
        return graph
    options = {"rng" if name == "seed" else name: value for name, value in fitting.given().items()}
    return umg.fit(graph, _needed(table), **options)


def _saved_fit(name: str) -> "umg.Fit":
    if isinstance(saved := umg.load(name), umg.Model):
        raise ArgumentError(f"{name!r} holds a model and no fit.", "Save one with `umgpy fit MODEL DATA -o fit.json`.")
    return saved


def _save_fit(result: Any, target: Path) -> None:
    from umgpy.data.writing import write_table

    ending = ending_of(target)
    if ending == ".json":
        umg.save(result, target)
    elif ending in _TIDY:
        table = result.tidy()
        write_table(table.assign(label=table["name"].map(result.labels)) if result.labels else table, target)
    elif ending in _TABLES:
        umg.table(result).save(target)
    else:
        umg.draw(result).save(target)


def _require_convergence(result: Any) -> None:
    if not result.converged:
        outputs.tell("Error: the fit did not converge, so these estimates should not be reported.")
        raise typer.Exit(1)
