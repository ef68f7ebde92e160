"""What the statistics that compare a prediction's tokens with its references' have in common."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, list_buffers, to_numpy
from saiten.infra.platforms import Extra
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.statistic import Batch, Statistic
from saiten.metrics.text.tokenizers import Tokenizer, split_on_spaces
from saiten.metrics.text.tokens import Pairs, Tokens, padded


class TextStatistic(Statistic):
    tokenizer: Tokenizer

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def extras(self) -> Iterable[Extra]:
        return self.tokenizer.extras()

    def pairs(self, batch: Batch) -> Pairs:
        return batch.shared(tokenize, self.tokenizer)


def tokenize(batch: Batch, tokenizer: Tokenizer) -> Pairs:
    """Call it through `batch.shared`, so that each tokenizer reads a partition once."""
    return pair_up(batch, lambda texts: tokenizer(texts, lambda: batch.shared(_words)))


def pair_up(batch: Batch, cut: Callable[[pa.LargeStringArray], Tokens]) -> Pairs:
    """`cut` gets the predictions and then each distinct reference, since systems share them."""
    texts, indices, references = batch.shared(_distinct_texts)
    tokens = cut(texts)
    return Pairs(tokens if len(texts) == len(indices) else tokens.take(indices), references)


def _words(batch: Batch) -> Tokens:
    return split_on_spaces(batch.shared(_distinct_texts)[0])


def _distinct_texts(batch: Batch) -> tuple[pa.LargeStringArray, Array, Array]:
    references, offsets = list_buffers(batch["reference"])
    distinct, rows = references.dictionary_encode(), len(batch)
    indices = np.concatenate([np.arange(rows), to_numpy(distinct.indices) + rows])
    return padded(batch["prediction"], distinct.dictionary), indices, offsets + rows


def all_texts(batch: Batch) -> tuple[pa.LargeStringArray, Array]:
    """The predictions and then the references, and where each row's references start."""
    references, offsets = list_buffers(batch["reference"])
    return pa.concat_arrays([batch["prediction"], references]), offsets + len(batch)


def reference_count(pairs: Pairs) -> dict[str, str]:
    """For the signature, as sacreBLEU has it: `var` where rows differ."""
    counts = np.diff(pairs.references)
    return {"nrefs": str(counts[0]) if (counts == counts[0]).all() else "var"}
