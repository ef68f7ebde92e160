import pytest

from saiten.tasks.aggregate import sorting


@pytest.fixture
def ranges_of(monkeypatch):
    """Sets how many scores a task holds."""
    return lambda entries: monkeypatch.setattr(sorting, "TASK_ENTRIES", entries)
