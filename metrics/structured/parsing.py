"""A strict JSON parser (RFC 8259) that turns each text into a flat list of hashed values.

It builds no Python objects and does not recurse, so its time is linear in the text whatever a
model wrote. Values that are equal have equal hashes however they are spelled: `1.0` and `1`, or
`"\\u00e9"` and `"é"`. Different ones share a 64-bit hash only by a chance that can be ignored.
"""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.jit import inlined, kernel

MAX_DEPTH = 100
"""A text whose arrays and objects are nested deeper is broken."""
NODE = np.dtype(
    [
        ("path", np.uint64),  # the hash of the keys and indices that lead to the value
        ("field", np.uint64),  # `field_hash` of its field, in which every index is *
        ("value", np.uint64),  # a hash, or the opening bracket of an array or an object
        ("parent", np.int64),  # -1 for the root
        ("key", np.int64),  # where its key starts in the bytes, or -1 if it has none
        ("children", np.int64),  # a node without any is a leaf
    ]
)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _ARRAY, _OBJECT = b'"\\,:[{'
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _STAR, _E, _F, _U = b"-+.09*efu"
_TO_CLOSING = ord("]") - ord("[")
_NULL, _TRUE, _FALSE = map(int.from_bytes, (b"null", b"true", b"false"))
_SEED, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # those of FNV-1a
_NUMBER = np.uint64(0x9E3779B97F4A7C15)
_ESCAPES, _HEX = np.full(256, -1), np.full(256, -(1 << 20))
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@dataclass(frozen=True)
class Documents:
    """A node for each value, with each array or object before what it holds."""

    data: Array
    nodes: Array
    offsets: Array
    """Text i has the nodes from `offsets[i]` to `offsets[i + 1]`."""

    @property
    def broken(self) -> Array:
        """A mask of the texts that are not JSON."""
        return np.diff(self.offsets) == 0

    def field_name(self, index: int) -> str:
        """A node's field, spelled as a column path: `items.*.price`."""
        steps = []
        while (node := self.nodes[index])["parent"] >= 0:
            start, index = node["key"], node["parent"]
            end = start >= 0 and _string(self.data, start, len(self.data), _SEED)[0]
            steps.append(json.loads(self.data[start:end].tobytes()) if end else "*")
        return ".".join(reversed(steps))


def parse(texts: pa.LargeStringArray, drop_nulls: bool = False) -> Documents:
    """With `drop_nulls`, a key whose value is null counts as absent.

    >>> parse(pa.array(['{"a": [1, 2.5]}', "{'a': 1}", "NaN"], pa.large_string())).broken.tolist()
    [False, True, True]
    """
    data, starts = text_buffers(texts)
    nodes = np.empty(_separators(data[starts[0] : starts[-1]]) + len(texts), NODE)
    offsets = _parse_all(data, starts, nodes, drop_nulls)
    return Documents(data, nodes[: offsets[-1]], offsets)


def field_hash(name: str) -> int:
    quoted = np.frombuffer(json.dumps(f".{name}").encode(), np.uint8)
    return int(_string(quoted, 0, len(quoted), _SEED)[1])


@kernel
def _separators(data: Array) -> int:
    """Every value but a root follows one of these bytes."""
    count = 0
    for index in range(len(data)):
        count += (data[index] == _COMMA) | (data[index] == _ARRAY) | (data[index] == _OBJECT)
    return count


@kernel
def _parse_all(data: Array, starts: Array, nodes: Array, drop_nulls: bool) -> Array:
    offsets = np.zeros(len(starts), np.int64)
    for row in range(len(starts) - 1):
        first = offsets[row]
        offsets[row + 1] = _parse(data, starts[row], starts[row + 1], nodes, first, drop_nulls)
    return offsets


@kernel
def _parse(data: Array, at: int, end: int, nodes: Array, first: int, drop_nulls: bool) -> int:
    """Writes one text's nodes from `first` on. Gives where they end: at `first` if it is broken.

    A step that fails moves `at` past `end`, where no later step can succeed.
    """
    count, parent, depth = first, -1, 0
    while True:
        at, key, field, path = _after_spaces(data, at, end), -1, _SEED, _SEED
        if parent >= 0:
            field = _step(nodes[parent].field, _POINT)
            if nodes[parent].value == _OBJECT:
                key = at
                at, field = _string(data, at, end, field)
                at = _after_spaces(data, at, end)
                at = _after_spaces(data, at + 1, end) if _byte(data, at, end) == _COLON else end + 1
                path = _mixed(nodes[parent].path ^ _mixed(field))
            else:
                field = _step(field, _STAR)
                path = _mixed(nodes[parent].path + np.uint64(nodes[parent].children + 1))
        opening = _byte(data, at, end)
        is_container = opening in (_ARRAY, _OBJECT)
        if is_container:
            at, value = _after_spaces(data, at + 1, end), np.uint64(opening)
        else:
            at, value = _scalar(data, at, end)
        if at > end or depth + is_container > MAX_DEPTH:
            return first
        if not (drop_nulls and key >= 0 and value == np.uint64(_NULL)):
            node, count = nodes[count], count + 1
            node.path, node.field, node.value = path, field, value
            node.parent, node.key, node.children = parent, key, 0
            if parent >= 0:
                nodes[parent].children += 1
        if is_container:
            parent, depth = count - 1, depth + 1
            if _byte(data, at, end) != opening + _TO_CLOSING:
                continue
        while True:  # closes brackets up to the next comma
            at = _after_spaces(data, at, end)
            if parent < 0:
                return count if at == end else first
            mark, at = _byte(data, at, end), at + 1
            if mark == _COMMA:
                break
            if mark != np.int64(nodes[parent].value) + _TO_CLOSING:
                return first
            parent, depth = nodes[parent].parent, depth - 1


@inlined
def _scalar(data: Array, at: int, end: int) -> tuple[int, np.uint64]:
    """Where a string, number, null, true or false ends, and its hash."""
    first = _byte(data, at, end)
    if first == _QUOTE:
        return _string(data, at, end, _SEED)
    if first <= _NINE:
        return _number(data, at, end)
    word, last = 0, at + (5 if first == _F else 4)
    for index in range(at, last):
        word = word << 8 | _byte(data, index, end)
    return last if word in (_NULL, _TRUE, _FALSE) else end + 1, np.uint64(word)


@kernel
def _string(data: Array, at: int, end: int, hashed: np.uint64) -> tuple[int, np.uint64]:
    """Where a string ends, and `hashed` continued by its UTF-16, which is what escapes spell."""
    if _byte(data, at, end) != _QUOTE:
        return end + 1, hashed
    at += 1
    while True:
        unit, at = _byte(data, at, end), at + 1
        if unit == _QUOTE:
            return at, hashed
        if unit < 0x20:
            return end + 1, hashed
        if unit == _BACKSLASH:
            at, unit = _escaped(data, at, end)
        elif unit >= 0x80:
            following = 1 + (unit >= 0xE0) + (unit >= 0xF0)
            unit &= 0x3F >> following
            for _ in range(following):
                unit, at = unit << 6 | _byte(data, at, end) & 0x3F, at + 1
            if unit > 0xFFFF:
                hashed, unit = _step(hashed, 0xD7C0 + (unit >> 10)), 0xDC00 | unit & 0x3FF
        hashed = _step(hashed, unit)


@inlined
def _escaped(data: Array, at: int, end: int) -> tuple[int, int]:
    """Where what follows a backslash ends, and the code unit that it stands for."""
    unit, length = _ESCAPES[_byte(data, at, end)], 1
    if _byte(data, at, end) == _U:
        unit, length = 0, 5
        for index in range(at + 1, at + length):
            unit = 16 * unit + _HEX[_byte(data, index, end)]
    return at + length if unit >= 0 else end + 1, unit


@kernel
def _number(data: Array, at: int, end: int) -> tuple[int, np.uint64]:
    """Where a number ends, and the hash of its sign, significant digits and power of ten."""
    negative = _byte(data, at, end) == _MINUS
    start = at + negative
    at = point = _after_digits(data, start, end)
    if _byte(data, start, end) == _ZERO and at > start + 1:
        return end + 1, _NUMBER
    if _byte(data, at, end) == _POINT:
        at = _after_digits(data, at + 1, end)
    last, power = at, 0
    if _byte(data, at, end) | 0x20 == _E:
        sign = _byte(data, at + 1, end)
        digits = at + 1 + (sign in (_MINUS, _PLUS))
        at = _after_digits(data, digits, end)
        for index in range(digits, min(at, end)):
            power = min(10 * power + data[index] - _ZERO, 1 << 56)
        power = -power if sign == _MINUS else power
    if at > end:
        return at, _NUMBER
    while start < last and data[start] <= _ZERO:  # the point comes before 0 in ASCII
        start += 1
    while start < last and data[last - 1] <= _ZERO:
        last -= 1
    if start == last:
        return at, _NUMBER
    hashed = _step(_NUMBER, negative)
    for index in range(start, last):
        hashed = hashed if index == point else _step(hashed, data[index])
    return at, _mixed(_mixed(hashed) + np.uint64(power + point - last + (last > point)))


@inlined
def _after_digits(data: Array, start: int, end: int) -> int:
    """There must be at least one."""
    at = start
    while _ZERO <= _byte(data, at, end) <= _NINE:
        at += 1
    return at if at > start else end + 1


@inlined
def _after_spaces(data: Array, at: int, end: int) -> int:
    while _byte(data, at, end) in (0x20, 0x0A, 0x0D, 0x09):
        at += 1
    return at


@inlined
def _byte(data: Array, at: int, end: int) -> int:
    """0, which JSON never holds, stands for whatever lies past the end."""
    return np.int64(data[np.uint64(at)]) if at < end else 0  # type: ignore[return-value]


@inlined
def _step(hashed: np.uint64, unit: int) -> np.uint64:
    return (hashed ^ np.uint64(unit)) * _PRIME


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)
