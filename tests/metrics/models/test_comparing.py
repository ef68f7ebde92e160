import subprocess
import sys
from collections import Counter
from threading import current_thread
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import saiten
from saiten.metrics import InputError, RunError
from saiten.metrics.models import encoders
from saiten.metrics.models.encoders import Encoder, TokenEncoder
from saiten.metrics.models.inference import WINDOW, Weights
from saiten.metrics.models.tokens import ModelTokenizer
from support.data import ROOT
from support.harness import value
from support.models import MINI, RERANKER, downloaded, row_scores
from support.processes import wait_until

pytestmark = pytest.mark.slow

PREDICTIONS = [f"{'very ' * (row % 9)}good {row % 50}" for row in range(120)]
REFERENCES = [[f"quite fine {row % 30}", f"{'so ' * (row % 7)}nice"] for row in range(120)]


class RecordingEncoder(TokenEncoder):
    """Notes its batches, and fails on those of more than `room` tokens."""

    def __init__(self, room=np.inf, fault=None):
        super().__init__(Weights(downloaded(MINI), layer=1, device="cpu"))
        self.room, self.fault, self.batch_sizes, self.texts = room, fault, [], Counter()

    def features(self, batch):
        self.batch_sizes.append(batch.mask.size)
        if batch.mask.size > self.room:
            raise self.fault
        self.texts.update(batch.texts)
        return super().features(batch)


def run(encoder, budget, predictions=PREDICTIONS):
    return row_scores(encoder, predictions, REFERENCES, budget)


@pytest.fixture(scope="module")
def in_one_batch():
    return run(RecordingEncoder(), 10_000)


def test_each_distinct_text_is_embedded_once_in_batches_within_the_budget(in_one_batch):
    np.testing.assert_allclose(run(encoder := RecordingEncoder(), 16), in_one_batch, atol=1e-5)
    assert sum(encoder.batch_sizes) > 2 * WINDOW * 16
    assert set(encoder.texts.values()) == {1}
    assert max(encoder.batch_sizes) <= 16


def test_no_text_is_embedded_again_for_the_next_system():
    run(encoder := RecordingEncoder(), 100)
    encoder.texts.clear()
    run(encoder, 100, ["another system", *PREDICTIONS[1:]])
    assert encoder.texts == {"another system": 1}


def test_the_next_partition_is_tokenised_while_the_model_runs(monkeypatch):
    table = {"prediction": PREDICTIONS[:40], "references": REFERENCES[:40]}
    metric = f"bertscore:model={downloaded(MINI)},layer=1"
    expected = value(table, metric)
    tokenize, vectors, threads = ModelTokenizer.__call__, Encoder.vectors, []

    def noting_the_thread(tokenizer, texts):
        threads.append(current_thread())
        return tokenize(tokenizer, texts)

    def once_both_are_tokenised(encoder, *arguments):
        wait_until(lambda: len(threads) == 2, "the next partition's tokens")
        return vectors(encoder, *arguments)

    monkeypatch.setattr(ModelTokenizer, "__call__", noting_the_thread)
    monkeypatch.setattr(Encoder, "vectors", once_both_are_tokenised)
    assert value(table, metric, partition_rows=20) == pytest.approx(expected, abs=1e-6)
    assert len(set(threads)) == 2


@pytest.mark.parametrize("long", ["", "and on " * 300], ids=["short", "windowed"])
def test_vectors_stay_on_the_device_until_a_window_s_scores_are_read(long):
    """A meta tensor has no values, so reading one fails, and so does mixing it with the CPU's."""
    encoder, reads = RecordingEncoder(), []
    embedding = torch.nn.Embedding(len(encoder.tokenizer.backend), 8, device="meta")
    encoder.module = lambda input_ids, **_: SimpleNamespace(last_hidden_state=embedding(input_ids))
    encoder.device = "meta"
    encoder.to_host = lambda scores: reads.append(scores) or np.ones(scores.shape)
    for system in ("first", "second"):  # the second finds its references' vectors
        run(encoder, 1000, [f"{system} {long}", *PREDICTIONS[1:]])
    assert [(scores.device.type, *scores.shape) for scores in reads] == [("meta", 240, 3)] * 2


def test_what_is_remembered_is_bounded(in_one_batch, monkeypatch):
    monkeypatch.setattr(encoders, "CACHE_BYTES", 50_000)
    np.testing.assert_allclose(run(encoder := RecordingEncoder(), 16), in_one_batch, atol=1e-5)
    held = [*encoder.expected.vectors.values(), *encoder.others.vectors.values()]
    blocks = {block.data_ptr(): block.nbytes() for block in map(torch.Tensor.untyped_storage, held)}
    assert 0 < sum(blocks.values()) <= 75_000


def refusal_of_the_cpu_allocator():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 60, dtype=torch.uint8)
    return raised.value


@pytest.mark.parametrize(
    "fault", [torch.OutOfMemoryError(), MemoryError(), refusal_of_the_cpu_allocator()], ids=type
)
def test_running_out_of_memory_halves_the_batch_and_goes_on(fault, in_one_batch):
    encoder = RecordingEncoder(room=120, fault=fault)
    np.testing.assert_allclose(run(encoder, 400), in_one_batch, atol=1e-5)
    assert [round(size, -2) for size in encoder.batch_sizes if size > 120] == [400, 200]


def test_a_text_that_never_fits_fails_the_run():
    with pytest.raises(RunError, match="one text at a time"):
        run(RecordingEncoder(room=0, fault=torch.OutOfMemoryError()), 64)


def test_other_errors_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="device-side assert"):
        run(RecordingEncoder(room=0, fault=RuntimeError("device-side assert")), 64)


def test_overflow_is_an_error_and_not_a_score_of_zero():
    encoder = RecordingEncoder()
    encoder.module.embeddings.LayerNorm.bias.data = torch.full((384,), torch.inf)
    with pytest.raises(InputError, match="not finite"):
        run(encoder, 64)


def without(modules, code):
    """Runs the code where the modules cannot be imported."""
    script = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))\n{code}"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_encoder_and_its_benchmark_need_nothing_of_the_pipeline():
    code = f"""
from benchmarks.suites.models import throughput
print(throughput({downloaded(MINI)!r}, 1, ["a cat"], [["a dog"]]).value > 0)"""
    absent = "numba polars pydantic dask prefect psutil bert_score saiten.metrics.base.metric"
    done = without(absent, code)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_the_driver_plans_without_the_libraries_that_workers_need():
    code = """
import pickle, pyarrow as pa
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.settings.run import Scoring
judge = "judge:model=m,base_url=http://127.0.0.1:1/v1"
classifier = "cross_encoder:model=m,pair=reference"
settings = Scoring(metrics=["bertscore:idf=true", "embedding_similarity", classifier, judge])
plan = make_plan(settings, pa.schema({"prediction": pa.string(), "reference": pa.string()}), "")
assert pickle.loads(pickle.dumps(plan)).statistics == plan.statistics"""
    without("torch transformers sentence_transformers huggingface_hub openai tenacity", code)


def test_a_run_whose_rows_are_all_cached_imports_no_torch(tmp_path):
    metrics = [
        f"bertscore:model={MINI},layer=1",
        "embedding_similarity",
        f"cross_encoder:model={downloaded(RERANKER)},pair=reference",
    ]
    table = {"prediction": ["a cat", "a dog"], "reference": ["the cat", "the dog"]}
    saiten.score(table, metrics, out=str(tmp_path))
    code = f"""
import saiten
table = {{"prediction": ["a dog"], "reference": ["the dog"]}}
print(saiten.score(table, {metrics}, out={str(tmp_path)!r}).to_dict()["work"]["rows_reused"])"""
    assert without("torch transformers", code).stdout == "3\n"
