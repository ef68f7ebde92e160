import math
from unittest.mock import patch

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from saiten.infra.errors import InputError
from saiten.metrics import score
from saiten.metrics.captions import counts, saved
from saiten.metrics.presets import PRESETS
from support.captions import coco_cider
from support.data import real
from support.harness import scores, value
from support.stack import saiten

BEACH = {
    "prediction": [
        "a red kite above the beach",
        "a dog on the sand",
        "two cooks cut onions",
        "a red bus on a street",
    ],
    "references": [
        ["a red kite over the beach", "a kite flies above the sand"],
        ["a dog runs on the beach", "a brown dog on sand"],
        ["two cooks slice onions", "people cut onions in a kitchen"],
        ["a red bus in the rain", "a bus on a wet street"],
    ],
}
FIRST_TWO = {name: column[:2] for name, column in BEACH.items()}


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "new" / "beach.parquet"
    scores({**BEACH, "system": ["s"] * 4}, f"cider:save_frequencies={path}", partition_rows=3)
    return path


def test_the_coco_preset_gives_the_published_figures_through_many_shards():
    frame = pl.read_parquet(real("captions_coco_val2014_1k.parquet"))
    metrics = [
        metric for metric in PRESETS["coco"] if metric not in ("meteor:variant=1.5", "spice")
    ]
    with patch.object(counts, "SHARD_ENTRIES", 5000):
        found = [each["value"] for each in scores(frame, metrics, partition_rows=77)]
        unsplit = value(frame, "cider:tokenize=none", partition_rows=77)
    assert found == pytest.approx([0.579, 0.404, 0.279, 0.191, 0.396, 0.600], abs=5e-4)
    assert unsplit == pytest.approx(0.5997905185184199, abs=1e-12)


def test_each_system_is_weighed_by_its_own_rows():
    both = {name: BEACH[name] + FIRST_TWO[name] for name in BEACH} | {"system": [*"aaaabb"]}
    found = [each["value"] for each in scores(both, "cider", partition_rows=3)]
    assert found == pytest.approx([2.7080459085844986, coco_cider(FIRST_TWO).mean()])


def test_rows_that_are_skipped_do_not_count_as_documents():
    table = {"prediction": ["a", *BEACH["prediction"]], "references": [[], *BEACH["references"]]}
    found = value(table, "cider", on_invalid="skip", partition_rows=1)
    assert found == pytest.approx(2.7080459085844986)


def test_the_plain_variant_is_the_cosine_by_hand():
    table = {"prediction": ["x x y", ""], "reference": ["x", "z"]}
    assert value(table, "cider:variant=plain") == pytest.approx(10 / 4 * 2 / math.sqrt(5) / 2)


@pytest.mark.parametrize("rows", [1, 30])
def test_references_that_leave_no_weight_give_no_score_and_no_interval(rows, file):
    table = {name: column[:1] * rows for name, column in BEACH.items()}
    [found] = scores(table, "cider", ci=True, partition_rows=7)
    assert (found["value"], found["ci_low"]) == (None, None)
    assert "cider:frequencies=" in found["details"]["reason"]
    assert value(table, f"cider:frequencies={file}") == pytest.approx(coco_cider(BEACH)[0])


def test_a_system_of_one_row_leaves_the_others_their_scores():
    both = {name: column + column[:1] for name, column in BEACH.items()} | {"system": [*"aaaab"]}
    result = score(both, "cider", partition_rows=1)
    assert [each.value for each in result.score_list] == [pytest.approx(2.7080459085844986), None]


def test_frequencies_of_an_inferred_language_serve_the_next_run(tmp_path):
    texts = ["猫がソファで寝ている", "犬が庭を走っている", "鳥が空を飛ぶ"]
    table = {"prediction": texts, "reference": texts}
    saving = value(table, f"cider:save_frequencies={tmp_path / 'f'}")
    assert value(table, f"cider:frequencies={tmp_path / 'f'}") == saving == pytest.approx(10)


def test_saved_frequencies_weigh_a_small_batch_as_its_corpus_did(file):
    two_systems = {name: 2 * column for name, column in FIRST_TWO.items()} | {"system": [*"aabb"]}
    found = scores(two_systems, f"cider:frequencies={file}", partition_rows=1)
    assert [each["value"] for each in found] == pytest.approx([coco_cider(BEACH)[:2].mean()] * 2)


def test_the_signature_follows_the_files_content_and_not_its_path(file):
    def signature(path):
        return scores(BEACH, f"cider:frequencies={path}")[0]["signature"]

    before = signature(file)
    moved = file.rename(file.with_name("moved"))
    scores(FIRST_TWO, f"cider:save_frequencies={file}")
    assert signature(moved) == before != signature(file)


def test_the_keys_of_format_1_never_change(file):
    assert sum(pq.read_table(file)["key"].to_pylist()) == 33326647420894902085


def test_files_that_do_not_fit_are_refused(file):
    with pytest.raises(InputError, match="saved with tokenize=ptb"):
        scores(BEACH, f"cider:frequencies={file},tokenize=none")
    with patch.object(saved, "FORMAT_VERSION", 2), pytest.raises(InputError, match="version 1"):
        scores(BEACH, f"cider:frequencies={file}")
    file.write_bytes(file.read_bytes()[:60] + b"damage" + file.read_bytes()[66:])
    with pytest.raises(InputError, match="is damaged"):
        scores(BEACH, f"cider:frequencies={file}")
    file.write_text("words")
    with pytest.raises(InputError, match="not a file of CIDEr's frequencies"):
        scores(BEACH, f"cider:frequencies={file}")
    with pytest.raises(InputError, match="There is no file"):
        scores(BEACH, f"cider:frequencies={file}.gone")


def test_a_saved_key_outside_63_bits_is_refused(file):
    table = pq.read_table(file)
    pq.write_table(table.set_column(0, "key", [-table["key"].to_numpy()]), file)
    with pytest.raises(InputError, match="is damaged: a key is negative"):
        scores(BEACH, f"cider:frequencies={file}")


def test_the_frequencies_of_two_systems_are_not_saved_as_one(tmp_path):
    with pytest.raises(InputError, match="one system"):
        scores({**BEACH, "system": [*"aabb"]}, f"cider:save_frequencies={tmp_path / 'f'}")
    assert not list(tmp_path.iterdir())


def test_a_document_of_100_000_words_is_scored():
    text = " ".join(map(str, range(100_000)))
    table = {"prediction": [text, "the " * 100_000], "reference": [text, "a cat"]}
    assert value(table, "cider:tokenize=none") == pytest.approx(5)


@pytest.mark.slow
def test_checkpoints_are_not_reused_when_the_file_of_frequencies_changes(file, tmp_path):
    pq.write_table(pa.table(FIRST_TWO), tmp_path / "in.parquet")

    def run():
        flags = ["-m", f"cider:frequencies={file}", "--out", tmp_path / "out", "--per-row"]
        return saiten("score", tmp_path / "in.parquet", *flags, "--json").json["scores"][0]["value"]

    assert run() == pytest.approx(coco_cider(BEACH)[:2].mean())
    scores(FIRST_TWO, f"cider:save_frequencies={file}")
    assert run() == pytest.approx(coco_cider(FIRST_TWO).mean())
