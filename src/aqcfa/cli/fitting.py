"""The commands that fit a researcher's data."""

import shutil
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import aqcfa
from aqcfa.cli.common import NOT_CONVERGED, plain_errors
from aqcfa.cli.options import whole_or_text, with_options
from aqcfa.data.protection import is_among
from aqcfa.estimation.options import NOT_FOR_CHECK, NOT_FOR_COMPARE, Options
from aqcfa.locations import PACKAGE

app = typer.Typer()
NOT_FOR_SCORE = [o.name for o in fields(Options) if o.name not in ("missing", "encoding", "names")]


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Data = Annotated[Path, typer.Argument(help="A text, Excel, SPSS, Stata, SAS, R or Parquet file.")]
Model = Annotated[str, _option("FILE_OR_TEXT", "The model, such as 'F =~ y1 + y2 + y3'.")]
Given = dict[str, Any]
Report = Annotated[Path | None, _option("FILE", "Write a page of tables and figures: .html.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
@with_options()
def fit(
    data: Data,
    model: Model,
    options: Given,
    scores: Annotated[Path | None, _option("FILE", "Write factor scores here, as CSV.")] = None,
    table: Annotated[Path | None, _option("FILE", "Write estimates: .csv, .md or .tex.")] = None,
    residuals: Annotated[
        Path | None, _option("FILE", "Write residual correlations, as CSV.")
    ] = None,
    modification_indices: Annotated[Path | None, _option("FILE", "Write them all, as CSV.")] = None,
    report: Report = None,
    save: Annotated[Path | None, _option("FILE", "Save the fit for `aqcfa score`: .json.")] = None,
    json: Json = False,
) -> None:
    """Fit a model to your data."""
    with plain_errors():
        sheets = [(path, ".csv") for path in (scores, residuals, modification_indices)]
        others = [(table, ".csv .md .tex"), (report, ".html .htm"), (save, ".json")]
        _check_outputs([*sheets, *others], [data, model])
        result = aqcfa.fit(model, data, **options)
        _show(result, json)
        if table:
            result.export(table)
        if residuals:
            names = ["group", "item"] if result.model.groups else "item"
            _write_csv(result.residuals(), residuals, index_label=names)
        if scores:
            _write_rows(result.scores(), scores)
        if modification_indices:
            _write_csv(result.modification_indices(), modification_indices, index=False)
        if report:
            result.report(report)
        if save:
            result.save(save)
    raise typer.Exit(0 if result.status == "converged" else NOT_CONVERGED)


@app.command()
@with_options(*NOT_FOR_COMPARE)
def compare(
    data: Data, model: Model, options: Given, report: Report = None, json: Json = False
) -> None:
    """Fit all four links and rank them, choosing the items' keying and the factors' directions."""
    with plain_errors():
        _check_outputs([(report, ".html .htm")], [data, model])
        ranking = aqcfa.compare(model, data, **options)
        _show(ranking, json)
        if report:
            ranking.report(report)
    raise typer.Exit(0 if ranking.best else NOT_CONVERGED)


@app.command()
@with_options("group_equal", "n")
def invariance(
    data: Data, model: Model, options: Given, report: Report = None, json: Json = False
) -> None:
    """Test measurement invariance over --group, and find the items that break it."""
    with plain_errors():
        _check_outputs([(report, ".html .htm")], [data, model])
        ladder = aqcfa.invariance(model, data, **options)
        _show(ladder, json)
        if report:
            ladder.report(report)
    raise typer.Exit(0 if (ladder.table["status"] == "converged").all() else NOT_CONVERGED)


@app.command()
@with_options(*NOT_FOR_CHECK)
def check_quadrature(
    data: Data,
    model: Model,
    options: Given,
    orders: Annotated[str, _option("Q,Q,Q", "At least three; by default, until settled.")] = "",
    plot: Annotated[Path | None, _option("FILE", "Save a plot: .png, .pdf or .svg.")] = None,
    json: Json = False,
) -> None:
    """See how the log-likelihood and the estimates change with the number of points."""
    with plain_errors():
        _check_outputs([(plot, ".png .pdf .svg")], [data, model])
        listed = [whole_or_text(order) for order in orders.split(",") if order]
        series = aqcfa.check_quadrature(model, data, orders=listed or None, **options)
        _show(series, json)
        if plot:
            series.plot(plot)
    raise typer.Exit(0 if series.fits[-1].status == "converged" else NOT_CONVERGED)


@app.command()
@with_options()
def lrt(
    data: Data,
    model: Model,
    against: Annotated[str, _option("FILE_OR_TEXT", "A model nested in it, or around it.")],
    options: Given,
    json: Json = False,
) -> None:
    """Test two nested models by their likelihood ratio, or the difference of their chi-squares."""
    with plain_errors():
        fits = [aqcfa.fit(text, data, **options) for text in (model, against)]
        _show(aqcfa.likelihood_ratio_test(*fits), json)


@app.command()
@with_options(*NOT_FOR_SCORE)
def score(
    model: Annotated[Path, typer.Argument(help="A file that `aqcfa fit --save` wrote.")],
    data: Data,
    options: Given,
    output: Annotated[
        Path | None, _option("FILE", "Write the CSV here, and not on screen.")
    ] = None,
    plausible_values: Annotated[int, _option("N", "Add so many draws for each factor.")] = 0,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Of the draws.")] = None,
) -> None:
    """Score new people by a saved fit, coding their answers as it did."""
    import pandas as pd

    with plain_errors():
        _check_outputs([(output, ".csv")], [data, model])
        saved = aqcfa.load(model)
        rows = saved.scores(data, **options)
        if plausible_values:
            draws = saved.plausible_values(plausible_values, data, seed=seed, **options)
            rows = pd.concat([rows, draws], axis=1)
        if output:
            _write_rows(rows, output)
        else:  # a text stream translates "\n" itself, so pandas's os.linesep would be doubled
            _write_rows(rows, sys.stdout, lineterminator="\n")


@app.command()
def example() -> None:
    """Copy the tutorial's simulated data and model to the current folder."""
    files = sorted((PACKAGE / "example").iterdir())
    with plain_errors():
        for source in files:
            if (copy := Path(source.name)).exists() and copy.read_bytes() != source.read_bytes():
                raise aqcfa.AqcfaError(f"There is another {copy} here. Use an empty folder.")
        for source in files:
            typer.echo(f"Wrote {shutil.copyfile(source, source.name)}")


def _check_outputs(outputs: list[tuple[Path | None, str]], inputs: list[Path | str]) -> None:
    """Refuse, before any fitting, a file that cannot be written or would replace another."""
    taken = list(inputs)
    for path, endings in outputs:
        if path is None:
            continue
        if path.suffix.lower() not in endings.split():
            raise aqcfa.AqcfaError(f"The name {path} must end in one of: {endings}")
        if is_among(path, taken):
            raise aqcfa.AqcfaError(f"Writing {path} would replace another file of this command.")
        if not path.parent.is_dir():
            raise aqcfa.AqcfaError(f"There is no folder {path.parent} to write {path.name} in.")
        taken.append(path)


def _write_rows(rows: Any, target: Any, **layout: Any) -> None:
    _write_csv(rows.set_axis(range(1, len(rows) + 1)), target, index_label="row", **layout)


def _write_csv(frame: Any, path: Path, **layout: Any) -> None:
    from aqcfa.display.tables.formats import inert_frame

    inert_frame(frame).to_csv(path, **layout)


def _show(result: Any, json: bool) -> None:
    """JSON is UTF-8 everywhere. A summary spells out the letters that its stream lacks."""
    if json:
        typer.echo(result.to_json().encode())
    else:
        encoding = sys.stdout.encoding or "utf-8"
        typer.echo(result.summary().encode(encoding, "backslashreplace").decode(encoding))
