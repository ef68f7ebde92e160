"""Text that looks the same and is spelled differently: finding it, and `--normalize`."""

import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.base.buffers import Array, is_list, is_text, list_buffers, text_bytes
from saiten.metrics.base.jit import kernel

_COMBINING = r"[\x{300}-\x{33f}\x{3099}\x{309a}\x{1161}-\x{1175}]"


def normalized(values: pa.Array, form: str | None) -> pa.Array:
    if form and is_list(values.type):
        items, offsets = list_buffers(values)
        return pa.LargeListArray.from_arrays(
            offsets, normalized(items, form), mask=values.is_null()
        )
    return pc.utf8_normalize(values, form.upper()) if form and is_text(values.type) else values


def count_decomposed(texts: pa.LargeStringArray) -> int:
    if not _may_combine(text_bytes(texts)):
        return 0
    suspects = texts.filter(pc.match_substring_regex(texts, _COMBINING))
    return pc.not_equal(suspects, pc.utf8_normalize(suspects, "NFC")).true_count


@kernel
def _may_combine(data: Array) -> bool:
    """Whether UTF-8 holds an accent, a kana voicing mark or a Hangul vowel. It has no branch."""
    found = len(data) > 1 and data[-2] == 0xCC
    for at in range(len(data) - 2):
        first, second, third = data[at], data[at + 1], data[at + 2]
        voicing = (first == 0xE3) & (second == 0x82) & ((third == 0x99) | (third == 0x9A))
        found |= (first == 0xCC) | voicing | ((first == 0xE1) & (second == 0x85))
    return found
