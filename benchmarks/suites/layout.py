"""How much of Saiten's code a reader must cross to follow one plain run."""

import json
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

import saiten
from benchmarks.measuring import Figure


def run() -> Iterator[Figure]:
    modules, types = set[str](), set[str]()

    def record(frame: FrameType, event: str, _: object) -> None:
        module = frame.f_globals.get("__name__", "")
        is_written = frame.f_code.co_filename.endswith(".py")  # and not generated for a dataclass
        if event == "call" and module.startswith("saiten.") and is_written:
            modules.add(module.removeprefix("saiten."))
            passed = map(type, frame.f_locals.values())
            types.update(kind.__name__ for kind in passed if kind.__module__.startswith("saiten."))

    with TemporaryDirectory() as folder:
        rows = (
            {"prediction": f"a cat on mat {n}", "reference": "a cat on a mat"} for n in range(99)
        )
        path = Path(folder, "rows.jsonl")
        path.write_text("\n".join(map(json.dumps, rows)))
        saiten.score(path, "bleu")  # the first run also imports and loads
        threading.setprofile(record)
        sys.setprofile(record)
        try:
            saiten.score(path, "bleu")
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
    title = "BLEU of a JSONL file"
    yield Figure(title, len(modules), "files", at_most=60, note=" ".join(sorted(modules)))
    yield Figure(title, len(types), "types", at_most=45, note=" ".join(sorted(types)))
