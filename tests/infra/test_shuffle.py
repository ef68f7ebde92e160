import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saiten.infra.shuffle import Routed, shuffle
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor


@given(st.lists(st.lists(st.integers(0, 3)), min_size=1, max_size=3))
def test_each_shard_gets_its_own_rows_in_their_order(pieces):
    def route(number):
        names = pa.array([f"{number}.{row}" for row in range(len(pieces[number]))], pa.string())
        return Routed(pa.table({"name": names}), np.array(pieces[number], np.uint64), len(names))

    shards, sizes = shuffle("Regrouping", route, range(len(pieces)), 4, "x", InProcessExecutor())
    assert sizes == list(map(len, pieces))
    assert [shard.read()["name"].to_pylist() if shard else [] for shard in shards] == [
        [f"{n}.{row}" for n, piece in enumerate(pieces) for row, to in enumerate(piece) if to == i]
        for i in range(4)
    ]


@pytest.mark.parametrize("on_disk", [False, True])
def test_columns_of_every_kind_stay_in_step(on_disk, tmp_path):
    rows = np.arange(50)
    columns = {
        "small": pa.array(-rows, pa.int8()),
        "large": pa.array(rows.astype(np.uint64) + 2**63),
        "float": pa.chunked_array([rows[:9] / 7, rows[9:] / 7]),
        "gaps": pa.array(rows, mask=rows % 4 == 0),
        "nulls": pa.nulls(50),
        "lists": [[str(row)] * (row % 3) for row in rows],
    }
    table, targets = pa.table(columns)[1:], rows[1:] % 3 * 2
    executor = InProcessExecutor(Folder(str(tmp_path))) if on_disk else InProcessExecutor()
    shards, _ = shuffle("Regrouping", lambda _: Routed(table, targets), [0], 6, "x", executor)
    assert list(map(bool, shards)) == [True, False] * 3
    assert all(shards[to].read() == table.filter(targets == to) for to in (0, 2, 4))
