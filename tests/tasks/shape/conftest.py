import pytest

from saiten.flows.run import run_evaluation
from saiten.tasks.settings.run import Settings


@pytest.fixture
def of_file(tmp_path):
    """Scores a file with this content or, given None, as it was last written."""

    def of_file(name, content, metrics, **settings):
        if content is not None:
            (tmp_path / name).write_text(content)
        given = {"input": tmp_path / name, "metrics": metrics, "ci": False, **settings}
        return run_evaluation(Settings.parse(given))

    return of_file
