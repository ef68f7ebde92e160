"""Labels that could be read in two ways get the right reading or a refusal."""

import numpy as np
import pytest

from saiten.metrics import InputError
from support.harness import value


def test_rounding_onto_half_points_goes_by_value():
    table = {"label": [1, 1.5, 2, 2.5, 3], "prediction": [0.2, 1.6, 2.1, 2.4, 2.9]}
    assert value(table, "qwk:round=true", labels="1,1.5,2,2.5,3") == 1


def test_a_stray_label_cannot_shift_the_columns_of_labels_that_count_from_one():
    table = {"label": [1, 2, 3, -1], "probabilities": np.eye(3)[[0, 1, 2, 0]]}
    with pytest.raises(InputError, match="from 0 or from 1"):
        value(table, "auc", on_invalid="skip")
    assert value(table, "auc", on_invalid="skip", labels="1,2,3") == 1


def test_one_class_against_the_rest_cannot_be_averaged_over_three_labels():
    table = {"label": ["a", "b", "c"], "probabilities": np.eye(3)}
    with pytest.raises(InputError, match="positive= makes two classes"):
        value(table, "f1:positive=a,threshold=0.5,average=macro", labels="a,b,c")


def test_listed_labels_are_normalised_like_the_data():
    table = {"label": ["Ａ", "Ｂ"], "prediction": ["A", "Ｂ"]}
    assert value(table, "accuracy", labels="Ａ,Ｂ", normalize="nfkc") == 1
