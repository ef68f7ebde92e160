"""Checks where the exports will go before the run, and sends them there after it."""

from dataclasses import replace
from pathlib import Path

from saiten.flows.report.printable_result import PrintableResult
from saiten.flows.report.writing import folder_and_name, write_text
from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import new_run_id
from saiten.tasks.settings.run import from_environment
from saiten.tasks.settings.sections import Exporting
from saiten.tasks.store.manifest import RunInfo, make_manifest
from saiten.tasks.store.runs import RunStore

_MLFLOW = Extra("mlflow", "mlflow")


def check_targets(settings: Exporting, info: RunInfo) -> None:
    """A long run must not end at a file that cannot be written, nor overwrite its own input."""
    if settings.mlflow and not _MLFLOW.installed():
        raise InputError(f"--mlflow needs the 'mlflow' extra. {_MLFLOW.remedy}")
    if settings.mlflow and not from_environment(settings.mlflow):
        raise InputError("--mlflow names a variable that is not set. Set it, or give the URI.")
    inputs = {file["url"] for file in info.inputs}
    for target in filter(None, [*settings.table, settings.junit]):
        folder, name = folder_and_name(target)
        url = folder.locate(name)
        if url in inputs or (folder.is_local and Path(url).is_dir()):
            kind = "an input of this run" if url in inputs else "a folder"
            raise InputError(f"{target} is {kind}. Export to another file.")
        folder.write(probe := f".{new_run_id()}", b"")
        folder.delete(probe)


def export(
    settings: Exporting, result: PrintableResult, plan: Plan, info: RunInfo, store: RunStore | None
) -> PrintableResult:
    """The result, with a warning if the tracking server failed."""
    export_files(settings, result, info.name)
    if not settings.mlflow:
        return result
    from saiten.flows.exports.tracking import log_to_mlflow

    uri = from_environment(settings.mlflow)
    failure = log_to_mlflow(uri, result, make_manifest(info, plan, result), store)
    return replace(result, warnings=[*result.warnings, failure]) if failure else result


def export_files(settings: Exporting, result: PrintableResult, name: str) -> None:
    for target in settings.table:
        from saiten.flows.exports.leaderboard import leaderboard

        write_text(target, leaderboard(result.overview, target.rpartition(".")[2].lower()))
    if settings.junit:
        from saiten.flows.exports.junit import as_junit

        write_text(settings.junit, as_junit(result, name))
