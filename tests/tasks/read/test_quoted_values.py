"""A reader's error shows the faulty value on standard error, and nowhere else."""

import pytest

from saiten.infra.errors import InputError
from saiten.infra.quoting import redacted, revealed

HEADER = "prediction,target,age\n"


@pytest.mark.parametrize(
    ("files", "metric", "flags", "secret"),
    [
        ({"a.jsonl": '{"prediction": 1, "target": 1}\n{"target": Tanaka}\n'}, "mae", {}, "Tanaka"),
        ({"a.json": '[{"prediction": 1, "target": 1}, Tanaka]'}, "mae", {}, "Tanaka"),
        ({"a.csv": f'{HEADER}"9,876",1,1\n'}, "mae", {}, "9,876"),
        ({"a.csv": f"{HEADER}1,1,Tanaka\n"}, "mae", {"where": "CAST(age AS INT) > 1"}, "Tanaka"),
        ({"a.csv": f"{HEADER}1,1,Tanaka\n"}, "mae", {"slice": "age:bins=18/30"}, "Tanaka"),
        ({"a.trn": "yes (u1)\nTanaka\n", "t.trn": "yes (u1)\n"}, "wer", {}, "Tanaka"),
        (
            {"a.run": "q Q0 Tanaka 1 1.0 tag\n", "t.qrels": "q 0 Tanaka 1\nq 0 Tanaka 2\n"},
            "mrr@10",
            {},
            "Tanaka",
        ),
    ],
)
def test_a_value_is_left_out_of_what_is_stored_or_sent(files, metric, flags, secret, write, run):
    path, *truth = (write(*file) for file in files.items())
    with pytest.raises(InputError) as caught:
        run(path, metric, truth=truth, **flags)
    assert secret in revealed(caught.value.message)
    assert secret not in redacted(caught.value.message)
