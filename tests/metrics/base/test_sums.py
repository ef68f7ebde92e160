from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from saiten.infra.hashing import hash_rows
from saiten.metrics.base.sums import Sums

ENTRIES = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", "", None]),
        st.sampled_from([0, 1, -5, 2**62, None]),
        st.integers(0, 9),
    ),
    min_size=1,
)


def as_sums(entries):
    texts, numbers, counts = zip(*entries, strict=True)
    keys = {"text": pa.array(texts, pa.string()), "number": pa.array(numbers, pa.int64())}
    return Sums(keys, {"pair": np.array([counts, counts]).T})


@given(st.lists(ENTRIES, min_size=1, max_size=4))
def test_merging_stored_sums_equals_counting_by_key(parts):
    expected = Counter()
    for text, number, count in (entry for part in parts for entry in part):
        expected[text, number] += count
    merged = Sums.merge([Sums.from_bytes(as_sums(part).added_up().to_bytes()) for part in parts])
    keys = zip(*(key.to_pylist() for key in merged.keys.values()), strict=True)
    assert dict(zip(keys, merged.columns["pair"][:, 1], strict=True)) == dict(expected)
    assert len(merged) == len(expected)


def test_the_hash_is_the_one_that_stored_runs_used():
    # The first is SplitMix64's published first output for the seed 0.
    assert hash_rows([pa.array([0])]).tolist() == [0xE220A8397B1DCDAF]
    compound = hash_rows([pa.array(["行", None]), pa.array([[1.5, 2], []])])
    assert compound.tolist() == [0x87AC241F96465C47, 0x6B058C8E51AB02EC]


@given(st.integers(-(2**53), 2**53))
def test_an_id_hashes_alike_in_every_format(number):
    spellings = [[number], [float(number)], [str(number)], [[number]]]
    assert len({hash_rows([pa.array(values)])[0] for values in spellings}) == 1


def test_different_ids_hash_differently():
    texts = ["7", "007", "7.0", "-7", "-0", "0", "", "-", " 7", None, "9" * 19, "9" * 20]
    assert len(set(hash_rows([pa.array(texts)]))) == len(texts)
    assert len(set(hash_rows([pa.array([1, 2]), pa.array([2, 1])]))) == 2
