"""The references of benchmarks, as their makers publish them: COCO, Karpathy's splits and SQuAD."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.jsonl import Chunk, JsonRecords, Record
from saiten.tasks.read.formats.source import ItemSource, Wanted


@dataclass(frozen=True)
class Reshaped(JsonRecords):
    """The records of a known file, as rows with the usual column names."""

    records: JsonRecords

    title: ClassVar[str]
    """What a record is called in messages."""
    known_by: ClassVar[Set[str]]
    """The fields by which such a file is recognised."""

    @abstractmethod
    def _rows(self, record: Record) -> Iterator[Record]:
        """The rows that one record stands for."""

    def chunks(self, size: int) -> Iterator[Chunk]:
        for chunk in self.records.chunks(size):
            rows: list[tuple[int, Record]] = []
            for position, record in chunk:
                try:
                    rows += ((position, row) for row in self._rows(record))
                except (LookupError, TypeError, AttributeError, ValueError) as error:
                    raise InputError(
                        f"{self.locate(position)}: this is not laid out like {self.title} "
                        f"({type(error).__name__}{private(f': {error}')}). Correct or remove it."
                    ) from None
            yield rows

    def pieces(self) -> Sequence[Self]:
        return [replace(self, records=piece) for piece in self.records.pieces()]

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.records.estimated_bytes(wanted)

    def locate(self, position: int) -> str:
        return self.records.locate(position)


@dataclass(frozen=True)
class CocoCaptions(Reshaped, ItemSource):
    """Each annotation is one reference for its image."""

    title, known_by, open_ended = "COCO's annotations", {"image_id", "caption"}, False

    def _rows(self, record: Record) -> Iterator[Record]:
        yield {"id": record.get("image_id"), "references": record.get("caption")}

    def with_schema(self, sought: Sequence[str] = ()) -> Self:
        image = super().with_schema().schema.field("id")
        return replace(self, schema=pa.schema([image, ("references", pa.large_list(TEXT))]))


@dataclass(frozen=True)
class KarpathySplits(Reshaped):
    title, known_by = "an image of Karpathy's splits", {"sentences", "imgid", "split"}

    def _rows(self, record: Record) -> Iterator[Record]:
        scalars = {name: value for name, value in record.items() if not isinstance(value, list)}
        references = [sentence["raw"] for sentence in record["sentences"]]
        yield {"id": record.get("cocoid", record["imgid"]), "references": references} | scalars


@dataclass(frozen=True)
class Squad(Reshaped):
    title, known_by = "an article of SQuAD", {"paragraphs"}

    def _rows(self, record: Record) -> Iterator[Record]:
        for paragraph in record["paragraphs"]:
            for question in paragraph["qas"]:
                yield {
                    "id": question["id"],
                    "references": [answer["text"] for answer in question["answers"]],
                    "source": question.get("question"),
                    "question": question.get("question"),
                    "context": paragraph.get("context"),
                    "title": record.get("title"),
                    "is_impossible": not question["answers"],
                }


CAPTION_FILES = (CocoCaptions, KarpathySplits)
"""Predictions for these name their image and their text as COCO's results do."""
