"""A key goes only to the server that it is for."""

import pytest

from saiten.metrics import InputError, score
from saiten.metrics.judge.access import Access
from support.harness import value
from support.judge import Response, ScriptedJudge, error, rows

FROM_ENVIRONMENT = "judge:model=m,rubric=fluency"


@pytest.fixture(autouse=True)
def account(monkeypatch, no_real_account):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-header")


def test_another_server_gets_nothing_of_the_account(server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret\nApi-Key: secret")
    assert value(rows(1), server.metric()) == 4
    assert "secret" not in str(server.requests[0].headers)


@pytest.mark.parametrize("named", [False, True])
def test_the_server_of_the_environment_gets_the_key_and_the_headers(server, monkeypatch, named):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
    score(rows(1), server.metric() if named else FROM_ENVIRONMENT)
    names = ("Authorization", "OpenAI-Organization", "X-Gateway")
    sent = [server.requests[0].headers[name] for name in names]
    assert sent == ["Bearer secret-API_KEY", "secret-ORG_ID", "secret-header"]


@pytest.mark.parametrize(
    ("url", "has_key"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://judge.example/api.openai.com/v1", False),
    ],
)
def test_openai_is_known_by_its_host_over_https(url, has_key):
    assert bool(Access.from_environment(url, None).key) == has_key


def test_key_env_names_the_key_of_another_server(server, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "of-the-lab")
    score(rows(1), server.metric(key_env="LAB_KEY"))
    [request] = server.requests
    assert request.authorization == "Bearer of-the-lab" and "secret" not in str(request.headers)


def test_a_redirect_to_another_server_carries_nothing_of_the_account(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with ScriptedJudge() as other:
        server.script = lambda _: Response(307, "", {"Location": f"{other.url}/chat/completions"})
        assert value(rows(1), FROM_ENVIRONMENT) == 4
    assert "secret" not in str(other.requests[0].headers)


def test_a_server_that_wants_a_key_is_told_of_key_env(server):
    server.script = lambda _: error(401)
    with pytest.raises(InputError, match=r"needs a key.*key_env=NAME"):
        score(rows(1), server.metric())


@pytest.mark.parametrize(
    ("given", "complaint"), [("NO_SUCH_KEY", "is not set"), ("sk-hunter2", "never the key")]
)
def test_key_env_must_name_a_variable_that_is_set(server, given, complaint):
    with pytest.raises(InputError, match=complaint) as raised:
        score(rows(1), server.metric(key_env=given))
    assert "hunter2" not in str(raised.value) and not server.requests
