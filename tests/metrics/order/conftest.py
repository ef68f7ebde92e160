import pytest

from saiten.metrics.order import records


@pytest.fixture
def ranges_of(monkeypatch):
    """Sets how many scores a task holds."""
    return lambda entries: monkeypatch.setattr(records, "TASK_ENTRIES", entries)
