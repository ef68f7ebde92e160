import json

import pytest

from saiten.infra.errors import InputError

pytestmark = pytest.mark.usefixtures("small_blocks")

TRUTH = "id,reference,domain\na,1,news\nb,2,talk\nc,3,talk\n"


@pytest.fixture
def files(write):
    return lambda predictions, truth=TRUTH: {
        "location": write("p.csv", predictions),
        "truth": write("t.csv", truth),
    }


@pytest.mark.parametrize("metric", ["mae", "exact_match"])
def test_each_system_is_joined_to_all_of_the_truth(metric, files, read):
    rows = [(s, i, p) for s in "xy" for i, p in zip("cab", "789", strict=True)]
    text = "ID,system,prediction\n" + "".join(f"{i},{s},{p}\n" for s, i, p in rows)
    found = read(metrics=metric, slice="domain", **files(text))
    assert found.rows("system", "ID", "prediction", "reference", "domain") == [
        (system, *row)
        for system in "xy"
        for row in [("a", "8", "1", "news"), ("b", "9", "2", "talk"), ("c", "7", "3", "talk")]
    ]


def test_truth_that_has_systems_is_joined_within_each(files, value, run):
    truth = "id,system,target\na,x,1\na,y,2\na,absent,3\n"
    scores = run(metrics="mae", **files("id,system,prediction\na,y,0\na,x,0\n", truth)).score_list
    assert {score.system: score.value for score in scores} == {"x": 1, "y": 2}


def test_several_columns_can_be_the_id(files, read):
    sides = files("doc,line,prediction\nd,2,b\nd,1,a\n", "line,doc,reference\n1,d,A\n2,d,B\n")
    found = read(metrics="bleu", id=["doc", "line"], **sides)
    assert found.rows("prediction", "reference") == [("a", "A"), ("b", "B")]


def test_an_integer_id_meets_its_usual_spelling_only(value, refusal, write):
    write("p.jsonl", '{"id": 7, "prediction": 1}')
    assert value("p.jsonl", "mae", truth=write("t.csv", "id,target\n7,3\n")) == 2
    assert "'007'" in refusal("p.jsonl", "mae", truth=write("t.csv", "id,target\n007,3\n"))


@pytest.mark.parametrize(
    ("predictions", "truth", "expected"),
    [
        ("a,1\n", TRUTH, "no prediction: 2 ('b', 'c'). The first is at t.csv, line 3"),
        ("a,1\nb,1\nc,1\nz,1\n", TRUTH, "t.csv lacks: 1 ('z'). The first is at p.csv, line 5"),
        ("a,1\nb,1\na,2\nc,1\n", TRUTH, "in p.csv: 1 ('a'). The first is at p.csv, line 4"),
        ("a,1\nb,1\nc,1\n", TRUTH + "b,5,x\n", "in t.csv: 1 ('b'). The first is at t.csv, line 5"),
        ("a,1\n,1\n", TRUTH, "p.csv, line 3: column 'id' is empty"),
        ("".join(f"{n},1\n" for n in range(20)), TRUTH, "20 ('0', '1', '2', '3', '4', ...)"),
        ("a,1\nb,oops\nc,1\n", TRUTH, "p.csv, line 3 with t.csv, line 3: column 'prediction'"),
        ("a,1\n", "key,target\na,1\n", "t.csv has no column 'id'"),
    ],
)
def test_rows_that_do_not_match_are_counted_and_shown(predictions, truth, expected, files, refusal):
    assert expected in refusal(metrics="mae", **files("id,prediction\n" + predictions, truth))


@pytest.mark.parametrize(
    ("missing", "expected"),
    [("empty", {"x": (1, 9), "y": (1 / 9, 9)}), ("skip", {"x": (1, 9), "y": (1, 1)})],
)
def test_missing_predictions_can_be_empty_or_left_out(missing, expected, files, run):
    predictions = "id,system,prediction\n4,y,a\n" + "".join(f"{n},x,a\n" for n in range(9))
    truth = "id,reference\n" + "".join(f"{n},a\n" for n in range(9))
    result = run(metrics="exact_match", missing=missing, **files(predictions, truth))
    assert {score.system: (score.value, score.rows) for score in result.score_list} == expected
    assert "no prediction: 8. The first is at t.csv, line 2." in result.warnings[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "flags"),
    [
        ("target\na,1", "target\na,4", {}),
        ("target\na,1", "target\na,4", {"prediction": "target"}),
        ("y\na,1", "y\na,4", {"reference": "y"}),
        ("y\na,1", "y\na,4", {"prediction": "y", "reference": "truth.y"}),
        ("score\na,1", "score\na,4", {"reference": "score"}),
        ("prediction,reference\na,1,1", "target\na,4", {}),
        ("prediction\na,1", "prediction,target\na,4,4", {}),
        ("prediction,target\na,1,4", "domain\na,news", {}),
    ],
)
def test_a_name_that_both_files_have_is_never_scored_against_itself(
    ours, theirs, flags, files, value
):
    assert value(metric="mae", **files(f"id,{ours}", f"id,{theirs}"), **flags) == 3


def test_one_name_cannot_be_both_prediction_and_reference(files, refusal):
    sides = files("id,y\na,1\n", "id,y\na,4\n")
    assert "--reference truth.y" in refusal(metrics="mae", prediction="y", reference="y", **sides)


@pytest.mark.parametrize(("metric", "expected"), [("mae", 0.5), ("exact_match", 0.5)])
@pytest.mark.parametrize(
    ("predictions", "truth"),
    [
        (("hyp.de", "1\n2\n"), ("ref.de", "\ufeff1\r\n3")),
        (("p.csv", "prediction\n1\n2\n"), ("ref", "1\n3\n".encode("utf-16"))),
        (("p.txt", "1\n2\n"), ("t.csv", "id,target\na,1\nb,3\n")),
    ],
)
def test_lines_are_matched_by_their_order(metric, expected, predictions, truth, value, write):
    assert value(write(*predictions), metric, truth=write(*truth)) == expected


@pytest.mark.parametrize(
    "line", ["Yes, label, no", "id", '"Quoted', '["a", "b"]', "[1] see note", "a\tb", "3 0 to 1"]
)
def test_prose_is_not_taken_for_a_table(line, read, write):
    text = f"{line}\n\nThe end, at last\n"
    found = read(write("hyp.en", text), "bleu", truth=write("ref.en", text))
    assert found["prediction"] == found["reference"] == [line, "", "The end, at last"]


def test_several_files_of_lines_are_systems(run, write):
    systems = [write("good.de", "a\nb\n"), write("poor.de", "a\nx\n")]
    scores = run(systems, "exact_match", truth=write("ref.de", "a\nb\n")).score_list
    assert {score.system: score.value for score in scores} == {"good": 1, "poor": 0.5}


def test_files_of_different_lengths_are_refused_with_both_counts(refusal, write):
    hypotheses, long = write("hyp.de", "a\n" * 40), write("long.de", "a\n" * 1_000)
    assert "hyp.de has 40 and long.de has 1,000" in refusal(hypotheses, "bleu", truth=long)
    both = [write("ref.de", "a\n" * 40), long]
    assert "ref.de has 40 and long.de has 1,000" in refusal(hypotheses, "bleu", truth=both)
    assert "long.de has no rows" in refusal(hypotheses, "bleu", truth=[both[0], write(long, "")])


@pytest.mark.parametrize("flags", [{}, {"id": "image_id", "prediction": "caption"}])
def test_coco_results_meet_all_the_captions_of_their_image(flags, read, write):
    captions = [(9, "a cat"), (4, "a dog"), (5, "unused"), (9, "one cat"), (9, "the cat")]
    annotations = {
        "info": {"year": 2014},
        "images": [{"id": image, "file_name": "x.jpg"} for image in (4, 5, 9)],
        "annotations": [
            {"image_id": image, "id": n, "caption": text}
            for n, (image, text) in enumerate(captions)
        ],
    }
    results = [
        {"image_id": 9, "caption": "cat", "id": 4},
        {"image_id": 4, "caption": "dog", "id": 9},
    ]
    truth = write("captions.json", json.dumps(annotations))
    found = read(write("r.json", json.dumps(results)), "bleu", truth=truth, missing="skip", **flags)
    assert found.rows(flags.get("prediction", "prediction"), "references") == [
        ("cat", ["a cat", "one cat", "the cat"]),
        ("dog", ["a dog"]),
    ]


def test_predictions_without_truth_can_be_skipped_or_kept(files, run, value, refusal):
    sides = files("id,prediction\na,2\nlate,7\nb,2\nc,3\n")
    assert "--unlabelled skip" in refusal(metrics="mae", **sides)
    result = run(metrics="mae", unlabelled="skip", **sides)
    assert [(s.value, s.rows, s.skipped) for s in result.score_list] == [(1 / 3, 3, 1)]
    assert "lacks: 1. The first is at p.csv, line 3." in result.warnings[0]
    filled = {"column": "truth=COALESCE(reference, 0)", "reference": "truth"}
    assert value(metric="mae", unlabelled="keep", **filled, **sides) == 2


def test_a_column_that_differs_between_the_files_is_refused(files, run):
    def slices(name, ours="a,news,1\nb,other,1\nc,talk,1\n"):
        result = run(metrics="mae", slice=name, **files("id,Domain,prediction\n" + ours))
        return len(result.score_list) - 1

    with pytest.raises(InputError, match=r"1 \('b'\).*input.domain or truth.domain"):
        slices("domain")
    assert (slices("input.domain"), slices("truth.domain")) == (3, 2)
    assert slices("domain", "a,news,1\nb,talk,1\nc,talk,1\n") == 2


def test_the_hint_for_a_column_of_the_truth_leads_to_it(files, refusal, value):
    sides = files("id,target\na,1\n", "id,champion\na,4\n")
    assert "truth.champion" in refusal(metrics="mae", prediction="champion", **sides)
    assert value(metric="mae", prediction="truth.champion", **sides) == 3


@pytest.fixture
def reused(run):
    def reused(source, **flags):
        result = run(source, "mae", out="out", **flags)
        work = result.work
        return result.score_list[0].value, work["reused"] / (work["reused"] + work["computed"])

    return reused


def test_a_changed_file_recomputes_only_the_rows_that_it_touches(reused, write):
    def save(name, column, values):
        write(name, f"id,{column}\n" + "".join(f"{i},{v}\n" for i, v in values.items()))

    for part in range(4):
        save(f"in/{part}.csv", "prediction", dict.fromkeys(range(part, 20, 4), 1))
    save("t.csv", "target", truth := dict.fromkeys(range(20), 0))
    assert reused("in", truth="t.csv") == (1, 0)
    save("in/0.csv", "prediction", dict.fromkeys(range(0, 20, 4), 5))
    assert reused("in", truth="t.csv") == (2, 0.75)
    save("t.csv", "target", dict(reversed((truth | {1: 22}).items())))
    assert reused("in", truth="t.csv") == (3, 0.75)
    save("t.csv", "target", truth | {5: 22})
    assert reused("in", truth="t.csv") == (3, 0.75)


@pytest.mark.parametrize("truth", ["labels/{date}.csv", "labels/2026-12-01.csv"])
def test_a_window_joins_each_day_by_itself_and_measures_only_the_new_one(truth, reused, write):
    for day in (1, 2, 3):
        write(f"in/2026-12-0{day}.csv", f"id,prediction\na,{day}\nb,{day}\n")
        write(f"labels/2026-12-0{day}.csv", "id,target\nb,0\na,0\n")
    assert reused("in/{date}.csv", truth=truth, date="2026-12-02") == (2, 0)
    assert reused("in/{date}.csv", truth=truth, date="2026-12-02", window=2) == (1.5, 0.5)
    assert reused("in/{date}.csv", truth=truth, date="2026-12-03", window=2) == (2.5, 0.5)


def test_a_window_matches_lines_within_each_day(run, write):
    for day in (1, 2):
        write(f"in/2026-12-0{day}.txt", f"{day}\n" * day)
        write(f"labels/2026-12-0{day}.txt", "1\n" * day)
    result = run("in/{date}.txt", "mae", truth="labels/{date}.txt", date="2026-12-02", window=2)
    assert [(s.system, s.value) for s in result.score_list] == [(None, 2 / 3)]


@pytest.fixture
def recommendations(write):
    shown = write("shown.csv", "user,item,score\n1,x,0.9\n1,y,0.8\n1,z,0.1\n")
    clicks = write("clicks.csv", "user,item,label\n1,z,1\n1,q,1\n2,q,1\n")
    return {
        "location": shown,
        "truth": clicks,
        "id": ["user", "item"],
        "group": "user",
        "item": "item",
    }


def test_a_relevant_item_that_was_not_recommended_is_judged_and_not_ranked(run, recommendations):
    filled = {"unlabelled": "keep", "column": "label=COALESCE(label, 0)", "missing": "empty"}
    result = run(metrics=["recall@5", "mrr@5"], **filled, **recommendations)
    assert result.scores["value"].to_list() == pytest.approx([(1 / 2 + 0) / 2, (1 / 3 + 0) / 2])


def test_skipping_the_unlabelled_items_of_a_ranking_is_warned_of(run, recommendations):
    result = run(metrics="mrr@5", unlabelled="skip", missing="skip", **recommendations)
    assert any("the others move up" in warning for warning in result.warnings)


def test_the_sources_of_line_files_come_from_a_file(read, write):
    systems = [write("a.de", "a1\na2\n"), write("b.de", "b1\nb2\n")]
    source = write("src.en", 'id,prediction\n{"a": 1}\n')
    flags = {"truth": write("ref.de", "r1\nr2\n"), "source": source, "per_row": True}
    assert read(systems, "bleu", **flags).rows("prediction", "src.en") == [
        (f"{system}{line}", text)
        for system in "ab"
        for line, text in enumerate(["id,prediction", '{"a": 1}'], 1)
    ]


def test_sources_need_no_truth_and_are_the_column_source(value, write):
    flags = {"source": write("src.en", "a\nabc\n"), "column": "length=LENGTH(source)"}
    assert value(write("a.de", "a\nb\n"), "mean:of=length", **flags) == 2


def test_sources_must_have_as_many_lines_and_for_a_table_are_a_column(refusal, write):
    flags = {"truth": write("a.de", "a\nb\n"), "source": write("src.en", "a\n")}
    assert "src.en has 1" in refusal("a.de", "bleu", **flags)
    assert "absent.en does not exist" in refusal("a.de", "bleu", truth="a.de", source="absent.en")
    table = write("a.csv", "prediction,reference\na,a\n")
    assert "no column 'src.en'" in refusal(table, "bleu", source="src.en")
