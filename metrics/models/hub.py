"""Fetches models from the Hugging Face hub or a folder, quietly and with plain errors."""

import hashlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import product
from logging.handlers import BufferingHandler
from pathlib import Path
from threading import RLock

from saiten.infra.errors import InputError, RunError

_LOGGERS = ("transformers", "sentence_transformers", "huggingface_hub")
_ABSENT_WEIGHTS = re.compile(r"^(\S.*?) *\| \S*MISSING", re.MULTILINE)
_UNUSED_BY_ENCODERS = re.compile("pooler|decoder")
# Hidden files, documents, what training leaves behind, and exports for other runtimes.
_NOT_THE_MODEL = re.compile(r"(^|/)\.|\.md$|^(checkpoint-|optimizer\.|runs/|onnx/|openvino/)")
_one_at_a_time = RLock()


def revision(model: str) -> str:
    """A model's commit on the hub, or a hash of its folder that any copy of it shares."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if (folder := Path(model)).is_dir():
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
        listing = [
            (name, _file_hash(path, path.stat().st_ctime_ns))
            for name, path in sorted(files.items())
            if path.is_file() and not _NOT_THE_MODEL.search(name)
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    # sentence-transformers takes a name without an owner for one of its own.
    names = [model] if "/" in model else [model, f"sentence-transformers/{model}"]
    with _plain_errors(model), _quiet(), disable_progress_bars():
        for name, file in product(names, ("config.json", "modules.json", "adapter_config.json")):
            with suppress(OSError):
                return Path(hf_hub_download(name, file)).parent.name
        return Path(hf_hub_download(model, "config.json")).parent.name  # which raises the cause


def pinned(model: str, signed: str) -> str | None:
    """The commit to load, so that the weights are those of the `revision` that is signed.

    A folder has none, and must still hold the files that were hashed.
    """
    if not signed or not Path(model).is_dir():
        return signed or None
    if revision(model) != signed:
        raise RunError(
            f"The folder {model} has changed during the run, or differs between workers. "
            "Set model= to a copy that stays as it is, and run again."
        )
    return None


@lru_cache(maxsize=256)
def _file_hash(path: Path, changed: int) -> str:
    """`changed` only keys the cache."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def loading(model: str, all_weights: bool = False) -> Iterator[None]:
    """Refuses a model that lacks weights: any at all, or by default those that an encoder runs."""
    from transformers.utils import logging as bars

    with _plain_errors(model), _quiet() as records, ExitStack() as undo:
        if bars.is_progress_bar_enabled():
            bars.disable_progress_bar()
            undo.callback(bars.enable_progress_bar)
        yield
        # Transformers fills what the files lack with random numbers, and says so only in its log.
        for name in _ABSENT_WEIGHTS.findall("\n".join(record.getMessage() for record in records)):
            if all_weights or not _UNUSED_BY_ENCODERS.search(name):
                raise ValueError(f"its files lack weights such as {name}")


@contextmanager
def _plain_errors(model: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"The model {model!r} cannot be loaded: {cause}. Set model= to a name on the "
            "Hugging Face hub, or to a folder that every worker can read."
        ) from error


@contextmanager
def _quiet() -> Iterator[list[logging.LogRecord]]:
    """Collects the libraries' log, which reports every layer that is left out."""
    collector = BufferingHandler(capacity=sys.maxsize)
    with _one_at_a_time, warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        for logger in map(logging.getLogger, _LOGGERS):
            undo.callback(_configure, logger, logger.level, logger.handlers, logger.propagate)
            _configure(logger, logging.WARNING, [collector], propagate=False)
        yield collector.buffer


def _configure(
    logger: logging.Logger, level: int, handlers: list[logging.Handler], propagate: bool
) -> None:
    logger.setLevel(level)
    logger.handlers, logger.propagate = handlers, propagate
