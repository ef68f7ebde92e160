"""A text file as blocks of valid UTF-8, however it is compressed and encoded."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.infra.storage.files import File
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.source import Source, Wanted, shown

BLOCK_BYTES = 8 * limits.MIB
"""How much text is parsed at a time."""
HEAD_BYTES = limits.MIB // 4
"""How much of a file is read to learn its format and its columns."""
PIECE_BYTES = 32 * limits.MIB
"""How much of a large file one task reads."""
CODE_FENCE = "```"
COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd", "bz2": rb"BZh\d1AY&SY"}


@contextmanager
def damage_reported(file: File, format_name: str) -> Iterator[None]:
    """Blames the file for what Arrow cannot decode. Storage raises errors of its own."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{shown(file)} cannot be read as {format_name}{private(f': {reason}')}. "
            "It may be cut off or damaged: write or copy it again."
        ) from None


def code_fence(where: str) -> InputError:
    """For a file that was copied from a chat or a README."""
    return InputError(f"{where}: this is a Markdown code fence. Remove both of its lines.")


def buffered(stored: BinaryIO, size: int) -> pa.NativeFile:
    return pa.BufferedInputStream(pa.PythonFile(stored, "r"), max(size, 1 << 16))


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _as_utf8(raws: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """UTF-8 itself is only checked, which Arrow does ten times faster than Python decodes it."""
    if encoding != "utf-8":
        yield from map(str.encode, codecs.iterdecode(raws, encoding))
        return
    rest = b""
    for raw in raws:
        block, tail = rest + raw, (rest + raw[-3:])[-3:]  # which may end within a character
        end = len(block) - len(tail) + codecs.utf_8_decode(tail, "ignore", False)[1]
        block, rest = block[:end], block[end:]
        buffers = map(pa.py_buffer, (np.array([0, end]), block))
        try:
            pa.LargeStringArray.from_buffers(1, *buffers).validate(full=True)
        except pa.ArrowInvalid:
            block.decode()  # whose error says where
        yield block
    yield rest.decode().encode()


@dataclass(frozen=True)
class Stream:
    """A text file, or a piece of one. It opens the file anew for each reading."""

    file: File
    compression: str | None
    encoding: str = "utf-8"
    newline: str = "\n"
    span: tuple[int, int] | None = None
    """For a piece, the bytes within which its rows begin. Lines count from its first row."""
    row_start: bytes = b""
    """A pattern for how rows begin, in a format where not every line begins one."""

    def with_encoding(self, start: bytes, declared: str | None) -> "Stream":
        """`start` is the text's first bytes. A BOM, or valid UTF-8, overrules `declared`."""
        encoding: str = json.detect_encoding(start)
        lacks_bom = encoding.endswith(("-le", "-be"))
        if declared and (lacks_bom or (encoding == "utf-8" and not self._is_valid())):
            encoding = declared
        stream = replace(self, encoding=encoding.removesuffix("-sig"))
        head = stream.head()
        return replace(stream, newline="\r") if b"\r" in head and b"\n" not in head else stream

    @lru_cache(maxsize=32)  # noqa: B019 (a few heads, each of which is asked for several times)
    def head(self) -> bytes:
        return next(self.blocks(HEAD_BYTES), b"")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """UTF-8 cut between characters, without the BOMs that concatenated files have."""
        raws = self.raw(size or BLOCK_BYTES, *map(self._row_start_after, self.span or ()))
        yielded, last = 0, b"\n"
        try:
            for block in filter(None, _as_utf8(self._limited(raws), self.encoding)):
                if self.newline == "\r":
                    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                if codecs.BOM_UTF8[:1] in block:  # one byte is found much faster than three
                    block = (last + block).replace(b"\n" + codecs.BOM_UTF8, b"\n")[1:]
                if block:
                    yielded, last = yielded + 1, block[-1:]
                    yield block
        except UnicodeError as error:
            valid = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line = 1 + sum(map(count_lines, chain([valid], islice(self.blocks(size), yielded))))
            raise InputError(
                f"{self.locate(line)}: the text is not valid {self.encoding.upper()}. Name the "
                "file's encoding, such as --encoding cp932 for Shift JIS, or --encoding cp1252 "
                "for Western European text from Windows."
            ) from None

    def lines(self, size: int | None = None) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, each with the number of its first line."""
        number, rest = 1, b""
        for block in self.blocks(size):
            if len(rest) + (block.find(b"\n") + 1 or len(block)) > limits.ROW_BYTES:
                raise limits.row_too_long(self.locate(number))
            if cut := block.rfind(b"\n") + 1:
                yield number, rest + memoryview(block)[:cut]
                number, rest = number + count_lines(block), b""
            rest += block[cut:]
        if rest:
            yield number, rest + b"\n"

    def locate(self, line: int) -> str:
        """This reads all that comes before the span, so it is for messages only."""
        before = self.raw(BLOCK_BYTES, 0, self._row_start_after(self.span[0])) if self.span else ()
        return f"{shown(self.file)}, line {sum(map(count_lines, before)) + line}"

    def raw(self, size: int, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The decompressed bytes. Only a file that is not compressed can be read in part."""
        with self.file.open() as stored:
            if self.compression:
                with damage_reported(self.file, self.compression):
                    stream = pa.CompressedInputStream(buffered(stored, size), self.compression)
                    yield from iter(lambda: stream.read(size), b"")
                return
            stored.seek(start)
            for offset in range(start, stop := self.file.size if end is None else end, size):
                yield stored.read(min(size, stop - offset))

    def _limited(self, raws: Iterator[bytes]) -> Iterator[bytes]:
        expanded = 0
        for raw in raws:
            limits.check_expansion(
                shown(self.file), self.file.size, expanded := expanded + len(raw)
            )
            yield raw

    def _row_start_after(self, offset: int) -> int:
        """The first byte, at or after `offset`, at which a row seems to begin."""
        for block in self.raw(min(HEAD_BYTES, PIECE_BYTES), offset - 1) if offset else ():
            if match := re.search(b"\n" + self.row_start, block) or re.search(b"\n", block):
                return offset + match.start()
            offset += len(block)
        return min(offset, self.file.size)

    def _is_valid(self) -> bool:
        with suppress(InputError):
            return all(self.blocks())
        return False


@dataclass(frozen=True)
class TextSource(Source):
    """Several tasks share a large file, if it is plain UTF-8 and so can be entered anywhere."""

    stream: Stream

    def pieces(self) -> Sequence[Self]:
        if self.stream != Stream(self.file, None, row_start=self.stream.row_start):
            return [self]
        spans = [(start, start + PIECE_BYTES) for start in range(0, self.file.size, PIECE_BYTES)]
        pieces = [replace(self, stream=replace(self.stream, span=span)) for span in spans]
        return pieces if len(pieces) > 1 else [self]

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.file.size * (10 if self.stream.compression else 1)

    def locate(self, position: int) -> str:
        return self.stream.locate(position) if self.unit == "line" else super().locate(position)
