"""Metrics of short and of structured answers against their peers, on real outputs."""

import json
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import polars as pl
from seqeval import metrics as seqeval

import saiten
from benchmarks.measuring import DATA, Figure, race
from benchmarks.suites.text import ours
from saiten.infra.threads import usable_cores
from saiten.metrics.structured.timed import stop_idle_children

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.answers import plain_f1


def run() -> Iterator[Figure]:
    yield short_answers()
    yield entities(copies=1)
    yield entities(copies=10, at_least=20)
    yield from json_documents()
    yield tool_calls()
    yield from mathematics()


def short_answers() -> Figure:
    answers = pl.read_parquet(DATA / "qa_squad11_dev.parquet")
    frame = answers.select(pl.col("prediction").fill_null(""), "references")
    given, wanted = frame["prediction"].to_list(), frame["references"].to_list()
    return race(
        "token_f1 against plain Python",
        len(frame),
        ours(frame, "token_f1"),
        lambda: [fmean(map(plain_f1, given, wanted))],
        at_least=20,
        repeats=(10, 2),
    )


def entities(copies: int, at_least: float | None = None) -> Figure:
    """On the file as it is, half of our time is the fixed cost of a run."""
    frame = pl.read_parquet(DATA / "ner_wnut17.parquet", columns=["label", "prediction"])
    frame = pl.concat([frame] * copies, rechunk=True)
    truth, predicted = frame["label"].to_list(), frame["prediction"].to_list()
    return race(
        f"f1 of {len(frame):,} sentences of WNUT-17, by entity, against seqeval",
        len(frame),
        ours(frame, "f1"),
        lambda: [seqeval.f1_score(truth, predicted)],
        at_least=at_least,
        repeats=(10, 2),
    )


def json_documents() -> Iterator[Figure]:
    """Each system's tool calls are set against another's, where those are JSON."""
    calls = pl.read_parquet(DATA / "toolcalls_bfcl_single.parquet")
    others = calls.filter(pl.col("prediction").str.starts_with("["))
    pairs = calls.join(others, on="id").select("prediction", reference="prediction_right")
    frame = pl.concat([pairs] * 5, rechunk=True)
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()
    yield race(
        "json_match, with each field's accuracy, against json.loads and ==",
        len(frame),
        ours(frame, "json_match"),
        lambda: [fmean(map(_equal_json, given, wanted))],
        at_least=1,
        repeats=(6, 2),
    )


def _equal_json(prediction: str, reference: str) -> bool:
    try:
        return json.loads(prediction) == json.loads(reference)
    except ValueError:
        return False


def tool_calls() -> Figure:
    calls = pl.read_parquet(DATA / "toolcalls_bfcl_single.parquet")
    published = dict(calls.group_by("system").agg(pl.col("is_correct").mean()).rows())
    scores = saiten.score(calls, "tool_match:rules=bfcl", ci=False).scores
    gap = max(abs(value - published[name]) for name, value in scores["system", "value"].rows())
    name = "tool_match: largest distance from a system's published accuracy on BFCL"
    return Figure(name, 100 * gap, "points", at_most=2)


def mathematics() -> Iterator[Figure]:
    """Whole solutions. Both times include importing math-verify, which we do once for each core."""
    solutions = pl.read_parquet(DATA / "math_zeroeval_l5.parquet")
    frame = solutions.select("prediction", reference="answer")
    saiten.score(frame.head(1), "exact_match")  # loads the pipeline
    start, cpu_start = time.perf_counter(), _cpu_seconds()
    value = saiten.score(frame, "math_match")["math_match"].value
    seconds = time.perf_counter() - start
    stop_idle_children()
    our_time, cpu_start = _cpu_seconds() - cpu_start, _cpu_seconds()
    import math_verify

    expected = fmean(
        math_verify.verify(math_verify.parse(rf"\boxed{{{reference}}}"), math_verify.parse(given))
        for given, reference in frame.rows()
    )
    their_time = _cpu_seconds() - cpu_start
    if abs(value - expected) > 1e-9:
        raise AssertionError(f"math_match is {value}, not {expected}")
    note = f"{our_time:.1f} against {their_time:.1f} s on {len(frame):,} rows"
    name = "math_match: CPU time, as a multiple of math-verify's"
    yield Figure(name, our_time / their_time, "×", at_most=1.1, note=note)
    cores = usable_cores()
    yield Figure(
        f"math_match: busy cores, of {cores}", our_time / seconds, "", at_least=0.75 * cores
    )


def _cpu_seconds() -> float:
    """Of this process, and of those of its children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
