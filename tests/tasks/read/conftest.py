import pickle
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest

from saiten.flows.run import run_evaluation
from saiten.infra.errors import InputError
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read import stage
from saiten.tasks.read.dataset import open_files
from saiten.tasks.settings.run import Settings
from saiten.tasks.shape.classes import with_classes


@dataclass
class Read:
    """What the readers made of some files."""

    partitions: list
    columns: list
    warnings: list

    @property
    def table(self):
        # Concatenation also checks that every partition gives the same types.
        return pa.concat_tables(part.read(self.columns) for part in self.partitions)

    def __getitem__(self, name):
        return self.table[name].to_pylist()

    def rows(self, *names):
        return sorted(zip(*(self[name] for name in names), strict=True), key=repr)

    @property
    def places(self):
        return [part.locate(row) for part in self.partitions for row in range(part.rows)]

    @property
    def keys(self):
        return [part.key for part in self.partitions]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def read(tmp_path_factory):
    def read(location, metrics, **flags):
        settings = Settings.parse({"input": location, "metrics": metrics, **flags})
        dataset = pickle.loads(pickle.dumps(open_files(settings, settings)))
        spelled = settings.model_copy(update={"per_row": True})  # so that numbers stay as written
        plan = make_plan(spelled, dataset.schema, dataset.name)
        executor = InProcessExecutor(Folder(str(tmp_path_factory.mktemp("scratch"))))
        parts = with_classes(plan, stage.read(dataset, plan.request(), executor))
        partitions = pickle.loads(pickle.dumps(parts.partitions))
        assert all(part.read([]).num_rows == part.rows > 0 for part in partitions)
        assert len({part.key for part in partitions}) == len(partitions)
        return Read(partitions, list(plan.columns()), parts.warnings)

    return read


@pytest.fixture
def run():
    def run(location, metrics, **flags):
        settings = {"input": location, "metrics": metrics, "ci": False, **flags}
        return run_evaluation(Settings.parse(settings))

    return run


@pytest.fixture
def value(run):
    def value(location, metric, **flags):
        (score,) = run(location, metric, **flags).score_list
        return score.value

    return value


@pytest.fixture
def refusal(run):
    def refusal(location, metrics, **flags):
        with pytest.raises(InputError) as caught:
            run(location, metrics, **flags)
        return str(caught.value)

    return refusal


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few kilobytes cross every boundary that gigabytes do."""
    from saiten.tasks.read.formats import json_document, streams, xlsx
    from saiten.tasks.read.join import by_id

    monkeypatch.setattr(streams, "BLOCK_BYTES", 61)
    monkeypatch.setattr(streams, "PIECE_BYTES", 257)
    monkeypatch.setattr(json_document, "_BATCH_ROWS", 3)
    monkeypatch.setattr(xlsx, "_BATCH_ROWS", 3)
    monkeypatch.setattr(by_id, "OTHER_ROWS", 4)
