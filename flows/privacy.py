"""Shows the rows' values on standard error, and keeps them out of Prefect.

Prefect stores the text of every error that ends a task or a flow, with the errors that caused it.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from traceback import extract_tb
from typing import TypeVar

from saiten.flows.keywords import in_keywords
from saiten.flows.report.formatting import printable
from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.quoting import redacted, revealed, values_log, with_marks
from saiten.tasks.result import Result

Value = TypeVar("Value")
Outcome = TypeVar("Outcome", bound=Result)


def show_values(result: Outcome) -> Outcome:
    """Writes to standard error, with their values, the warnings that the result holds redacted."""
    for warning in result.warnings:
        if (full := revealed(with_marks(warning))) != warning:
            values_log.warning("%s", printable(full))
    return result


def in_prefect_run() -> bool:
    if "prefect" not in sys.modules:
        return False
    from prefect.context import FlowRunContext, TaskRunContext

    return bool(FlowRunContext.get() or TaskRunContext.get())


def as_library_call(work: Callable[[], Value]) -> Value:
    """Runs the work. Its errors name keywords in place of flags, and keep their values unless the
    caller is a Prefect flow or task."""
    try:
        return with_redacted_errors(work) if in_prefect_run() else work()
    except SaitenError as error:
        error.args = (in_keywords(error.message),)
        raise


def with_redacted_errors(work: Callable[[], Value]) -> Value:
    """Runs work for Prefect. A failure is raised redacted, and only standard error has it whole."""
    try:
        return work()
    except Exception as error:
        safe = redacted_copy(error)
        if not isinstance(error, SaitenError):
            values_log.error("The run failed.", exc_info=error)
        elif str(error) != str(safe):
            values_log.error("%s", printable(str(error), lines=True))
    raise safe  # inside the `except`, it would keep the error as its context


def hidden_from(
    prefect: Callable[[Callable[[], Value]], Value], work: Callable[[], Value]
) -> Value:
    """Has `prefect` run the work. It sees a failure redacted, and the caller gets it in full."""
    failures: list[Exception] = []

    def guarded() -> Value:
        try:
            return work()
        except Exception as error:
            failures.append(error)
        raise redacted_copy(failures[-1])

    try:
        return prefect(guarded)
    except SaitenError:
        if not failures:
            raise
    raise failures[-1]


def redacted_copy(error: Exception) -> SaitenError:
    """Copies the error without its values or causes. Another library's error loses all its text,
    as nothing marks the values in it."""
    if isinstance(error, SaitenError):
        kind = InputError if isinstance(error, InputError) else RunError
        return kind(redacted(error.message)).with_traceback(error.__traceback__)
    frame = extract_tb(error.__traceback__)[-1]
    return RunError(
        f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}. "
        "Its text may quote rows, so only standard error has it."
    ).with_traceback(error.__traceback__)
