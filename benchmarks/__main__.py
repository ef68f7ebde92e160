"""Runs the named suites, or all of them, and prints their figures."""

import json
import pkgutil
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.measuring import Figure

FIGURES = Path("build/figures")


def show(figure: Figure) -> None:
    bounds = [("≥", figure.at_least), ("≤", figure.at_most)]
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
    verdict = f" [{target}: {'met' if figure.met else 'MISSED'}]" if target else ""
    print(f"{figure.name}: {figure.value:.4g} {figure.unit}{verdict}  {figure.note}", flush=True)


def main() -> None:
    suites = [
        module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])
    ]
    FIGURES.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or suites:
        if name not in suites:
            sys.exit(f"There is no suite {name!r}. Choose from {', '.join(suites)}.")
        print(f"== {name}", flush=True)
        figures = []
        for figure in import_module(f"benchmarks.suites.{name}").run():
            show(figure)
            figures.append(asdict(figure))
        (FIGURES / f"{name}.json").write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
