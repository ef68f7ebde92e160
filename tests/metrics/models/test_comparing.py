import subprocess
import sys
from collections import Counter
from threading import current_thread

import numpy as np
import pytest
import torch

from saiten.metrics import InputError, RunError
from saiten.metrics.models import comparing, encoders
from saiten.metrics.models.comparing import WINDOW, Greedy, compare, evenly
from saiten.metrics.models.encoders import TokenEncoder, Weights
from saiten.metrics.models.tokens import ModelTokenizer
from support.data import ROOT
from support.models import MINI, downloaded
from support.processes import wait_until

pytestmark = pytest.mark.slow

PREDICTIONS = [f"{'very ' * (row % 9)}good {row % 50}" for row in range(120)]
REFERENCES = [[f"quite fine {row % 30}", f"{'so ' * (row % 7)}nice"] for row in range(120)]


class RecordingEncoder(TokenEncoder):
    """Notes its batches, and fails on those of more than `room` tokens."""

    def __init__(self, room=np.inf, fault=None):
        super().__init__(Weights(downloaded(MINI), layer=1, device="cpu"))
        self.room, self.fault, self.sizes, self.texts = room, fault, [], Counter()

    def embed(self, batch):
        self.sizes.append(len(batch) * max(map(len, batch)))
        if self.sizes[-1] > self.room:
            raise self.fault
        self.texts.update(tokens.text for tokens in batch)
        return super().embed(batch)


def run(encoder, budget, predictions=PREDICTIONS):
    match = Greedy([evenly(encoder.tokenizer)] * len(predictions))
    return compare(encoder, predictions, REFERENCES, match, budget).scores


@pytest.fixture(scope="module")
def in_one_batch():
    return run(RecordingEncoder(), 10_000)


def test_each_distinct_text_is_embedded_once_in_batches_within_the_budget(in_one_batch):
    np.testing.assert_allclose(run(encoder := RecordingEncoder(), 16), in_one_batch, atol=1e-5)
    assert sum(encoder.sizes) > 2 * WINDOW * 16
    assert set(encoder.texts.values()) == {1}
    assert max(encoder.sizes) <= 16


def test_no_text_is_embedded_again_for_the_next_system():
    run(encoder := RecordingEncoder(), 100)
    encoder.texts.clear()
    run(encoder, 100, ["another system", *PREDICTIONS[1:]])
    assert encoder.texts == {"another system": 1}


def test_later_rows_are_tokenised_while_the_model_runs(monkeypatch, in_one_batch):
    monkeypatch.setattr(comparing, "_CHUNK", 60)
    encoder, tokenize, calls = RecordingEncoder(), ModelTokenizer.__call__, []

    def after_the_model_has_begun(tokenizer, texts):
        if calls:
            wait_until(lambda: encoder.sizes, "the first batch")
        calls.append(current_thread())
        return tokenize(tokenizer, texts)

    monkeypatch.setattr(ModelTokenizer, "__call__", after_the_model_has_begun)
    np.testing.assert_allclose(run(encoder, 16), in_one_batch, atol=1e-5)
    assert len(calls) == 2 and current_thread() not in calls


def test_what_is_remembered_is_bounded(in_one_batch, monkeypatch):
    monkeypatch.setattr(encoders, "CACHE_BYTES", 50_000)
    np.testing.assert_allclose(run(encoder := RecordingEncoder(), 16), in_one_batch, atol=1e-5)
    held = [vectors for text in encoder.texts if (vectors := encoder.cache.get(text)) is not None]
    assert 0 < sum(vectors.untyped_storage().nbytes() for vectors in held) <= 75_000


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
    assert [round(size, -2) for size in encoder.sizes if size > 120] == [400, 200]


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
settings = Scoring(metrics=["bertscore:idf=true", "embedding_similarity", judge])
plan = make_plan(settings, pa.schema({"prediction": pa.string(), "reference": pa.string()}), "")
assert pickle.loads(pickle.dumps(plan)).statistics == plan.statistics"""
    without("torch transformers sentence_transformers huggingface_hub openai tenacity", code)
