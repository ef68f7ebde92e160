import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from saiten.metrics.engine.in_process import MemoryStore
from saiten.metrics.sums.exchange import gather, scatter, segments


@given(st.lists(st.lists(st.integers(0, 3)), min_size=1, max_size=3))
def test_each_shard_gets_its_own_rows_in_their_order(pieces):
    store, scattered, expected = MemoryStore(), [], [[] for _ in range(4)]
    for number, shards in enumerate(pieces):
        names = [f"{number}.{row}" for row in range(len(shards))]
        table = pa.table({"name": pa.array(names, pa.string())})
        scattered.append(scatter(store, str(number), table, np.array(shards, np.uint64), 4))
        for name, shard in zip(names, shards, strict=True):
            expected[shard].append(name)
    found = [shard and gather(store, shard)["name"].to_pylist() for shard in segments(scattered)]
    assert found == expected
