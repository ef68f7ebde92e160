import pytest

from support.scripted import ScriptedS3, serving


@pytest.fixture
def bucket(monkeypatch):
    with serving(server := ScriptedS3()) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "dummy")
        yield server
