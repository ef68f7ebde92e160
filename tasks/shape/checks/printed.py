"""Python's objects that were printed into a text column, and are read as that text."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.base.buffers import Array, is_list, is_text, text_buffers
from saiten.metrics.base.jit import kernel
from saiten.tasks.shape.checks.base import SuspectCount
from saiten.tasks.shape.loaded import LoadedPartition

_FORMS = (
    r"""\[\s*(np\.str_\(|b|\[)?['"].*['"][)\]]?\s*\]""",
    r"\[?\{'.*\}\]?",
    r"\('.*',(\s*'.*')?\)",
    r"""b'.*'|b".*\"""",
    r"\[?(tensor|array|np\.(str_|u?int\d+|float\d+))\(.*\)\]?",
)
PRINTED = f"(?s)^({'|'.join(_FORMS)})$"
_OPENS, _CLOSES = (np.isin(np.arange(256), list(marks)) for marks in (b"[({btan", b"])}'\""))


class PrintedObjects(SuspectCount):
    column: str

    def columns(self) -> Iterable[str]:
        return [self.column]

    def suspects(self, partition: LoadedPartition) -> pa.Array:
        texts = partition.column(self.column)
        while is_list(texts.type):
            texts = texts.flatten()
        if not is_text(texts.type):
            return pa.array([], pa.large_string())
        rows = _enclosed(*text_buffers(texts), _OPENS, _CLOSES)
        texts = texts.take(rows) if len(rows) else texts[:0]
        return texts.filter(pc.match_substring_regex(texts, PRINTED)) if len(texts) else texts

    def message(self, count: int, example: str) -> str:
        return printed_warning(repr(self.column), count, example)


def printed_warning(column: str, count: int, example: str) -> str:
    if example.startswith("b"):
        form, remedy = "bytes", "Decode them before saving"
    elif example.startswith(("[", "(", "{")):
        form, remedy = "lists or objects", "Save the text alone, or real lists in JSONL or Parquet"
    else:
        form, remedy = "tensors or arrays", "Call .item() or .tolist() before saving"
    return (
        f"Values of column {column} that look like printed {form}, such as {example!r}, and are "
        f"read as that text: {count:,}. {remedy}."
    )


@kernel
def _enclosed(data: Array, offsets: Array, opens: Array, closes: Array) -> Array:
    """The rows whose first and last byte are among these, which rules out nearly every text."""
    rows, count = np.empty(len(offsets), np.int64), 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        if start < end:
            rows[count] = row
            count += opens[data[start]] & closes[data[end - 1]]
    return rows[:count]
