"""The other forms in which a result is wanted."""

from typing import Annotated

from pydantic import AfterValidator

from saiten.tasks.settings.section import Flag, Location, Repeatable, Section


def _table_file(name: str) -> str:
    if not name.lower().endswith((".md", ".tex", ".csv")):
        raise ValueError("name a file that ends in .md, .tex or .csv")
    return name


class Exporting(Section):
    heading = "Exports"

    table: Annotated[
        tuple[Annotated[Location, AfterValidator(_table_file)], ...],
        Repeatable,
        Flag("Systems by metrics, as .md, .tex or .csv; repeatable.", "FILE"),
    ] = ()
    percent: Annotated[bool, Flag("Show fractions times 100, here and in tables.")] = False
    junit: Annotated[
        Location | None, Flag("JUnit XML, with a test case for each gate.", "FILE")
    ] = None
    mlflow: Annotated[
        Location | None,
        Flag("Log the scores, settings and report to this tracking server, or to $NAME.", "URI"),
    ] = None
