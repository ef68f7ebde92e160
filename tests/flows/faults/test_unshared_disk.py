"""A cluster whose workers can read the input, and share no folder with the driver."""

import polars as pl
import pytest

import saiten
from saiten.flows import placement
from saiten.tasks import repeats


@pytest.mark.slow
def test_the_driver_checks_the_ids_that_workers_cannot_pass_on(tmp_path, shared_dask, monkeypatch):
    monkeypatch.setattr(placement, "workers_see", lambda *_: False)
    monkeypatch.setattr(repeats, "SHARD_HASHES", 2)

    def score(ids):
        rows = pl.DataFrame({"id": ids, "target": 0, "prediction": [1, 2, 3, 6]})
        rows.write_parquet(tmp_path / "a.parquet", row_group_size=2)
        return saiten.score(tmp_path, "mae", scheduler=shared_dask.address, partition_rows=2)

    assert score(["d", "a", "c", "b"])["mae"].value == 3
    with pytest.raises(saiten.InputError, match="2 rows share an id in column 'id'"):
        score(["d", "a", "c", "d"])
