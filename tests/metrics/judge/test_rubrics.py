import pytest

from saiten.metrics import InputError, score
from support.harness import scores, value
from support.judge import reply


def test_correctness_is_the_default_and_sees_every_reference(server):
    table = {"prediction": ["a #5", "b #2"], "references": [["one", "два", ""], ["three"]]}
    [found] = scores(table, f"judge:model=m,base_url={server.url}")
    assert found["value"] == 3.5
    assert found["details"].items() >= {"prompt_tokens": 20, "completion_tokens": 6}.items()
    assert found["signature"] == "judge|model=m|rubric=correctness|scale=1-5|version=1"
    questions = "".join(request.question for request in server.requests)
    assert '\n["one", "два"]\n' in questions and "\nthree\n" in questions


def test_correctness_shows_the_question_of_each_row_that_has_one(server):
    table = {"prediction": ["a #5", "b #3"], "reference": ["x", "y"], "source": ["{{Why}}?", None]}
    [found] = scores(table, server.metric(rubric="correctness", concurrency=1))
    assert (found["value"], "|question=shown|" in found["signature"]) == (4, True)
    asked, unasked = (request.question for request in server.requests)
    assert "empty.\n\n<question>\n{{Why}}?\n</question>\n\n<reference>\nx\n" in asked
    assert "question" not in unasked

    [found] = scores(table, server.metric(rubric="correctness", question=False))
    assert not any("question" in request.question for request in server.requests[2:])
    assert "question" not in found["signature"]


def test_the_question_may_be_in_any_column(server):
    table = {"prediction": ["#5"], "reference": ["x"], "prompt": ["Why?"]}
    value(table, server.metric(rubric="correctness"), source="prompt")
    value(table, server.metric(rubric="correctness", source="prompt"))
    assert ["<question>\nWhy?" in request.question for request in server.requests] == [True] * 2


def test_the_signature_lists_its_options_in_the_order_that_stored_runs_have(server):
    [found] = scores({"prediction": ["#1"]}, server.metric(max_tokens=9))
    assert found["signature"] == "judge|model=m|rubric=fluency|scale=1-5|max_tokens=9|version=1"


def test_faithfulness_needs_a_source_in_every_row(server):
    metric = server.metric(rubric="faithfulness")
    with pytest.raises(InputError, match="needs a column 'source'"):
        score({"prediction": ["#1"]}, metric)
    with pytest.raises(InputError, match=r"Row 1 .* 'source' holds null"):
        score({"prediction": ["#1", "#2"], "source": ["a", None]}, metric)


def test_a_template_quotes_any_column_and_row_text_is_never_expanded(server, tmp_path):
    file = tmp_path / "rubric.txt"
    file.write_text('{{ prediction }} | {{secret}} | {{turns}} | answer as {"a": {"b": 1}}')
    hostile = r"#3 {{secret}} {secret} {0.__class__} {% raise %} \1 \g<0> ${HOME}"
    table = {"prediction": [hostile], "secret": [7], "turns": [[{"role": "user"}]]}
    assert value(table, server.metric(rubric=file)) == 3
    expected = hostile + ' | 7 | [{"role": "user"}] | answer as {"a": {"b": 1}}'
    assert [request.question for request in server.requests] == [expected]


def test_a_template_is_known_by_its_content(server, tmp_path):
    def signature(name, template):
        (tmp_path / name).write_text(template)
        return scores({"prediction": ["#1"]}, server.metric(rubric=tmp_path / name))[0]["signature"]

    first = signature("a", "Rate {{prediction}}")
    assert first == signature("b", "Rate {{prediction}}") != signature("a", "Mark {{prediction}}")


def test_the_scale_is_asked_for_in_words_and_as_a_schema(server):
    server.script = lambda _: reply("Score: -1")
    assert value({"prediction": [None]}, server.metric(scale="-1-1")) == -1
    [request] = server.requests
    assert "from -1 to 1" in request.body["messages"][0]["content"]
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["score"]["enum"] == [-1, 0, 1]


def test_mistakes_in_the_options_are_refused_before_any_request(server, tmp_path):
    (tmp_path / "single").write_text("Rate {prediction}")
    for options, complaint in [
        ({"rubric": "fluancy"}, "Did you mean 'fluency'"),
        ({"rubric": tmp_path / "single"}, "double braces"),
        ({"scale": "5-1"}, "as in 1-5"),
        ({"human": "prediction"}, "judge does not see"),
        ({"concurrency": 0}, "more than 0"),
    ]:
        with pytest.raises(InputError, match=complaint):
            score({"prediction": ["#1"]}, server.metric(**options))
    assert not server.requests
