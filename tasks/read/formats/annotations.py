"""The references of benchmarks, as their makers publish them: COCO, Karpathy's splits and SQuAD."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.jsonl import JsonRecords, Record, Run
from saiten.tasks.read.formats.source import ItemSource, Wanted


@dataclass(frozen=True)
class Reshaped(JsonRecords):
    """The records of a known file, as rows with the usual column names."""

    records: JsonRecords

    title: ClassVar[str]
    marks: ClassVar[set[str]]
    """The fields by which its records are known."""

    @abstractmethod
    def _rows(self, record: Record) -> Iterator[Record]: ...

    def runs(self, size: int) -> Iterator[Run]:
        for run in self.records.runs(size):
            rows: list[tuple[int, Record]] = []
            for position, record in run:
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

    def weight(self, wanted: Wanted) -> float:
        return self.records.weight(wanted)

    def locate(self, position: int) -> str:
        return self.records.locate(position)


@dataclass(frozen=True)
class CocoCaptions(Reshaped, ItemSource):
    """Each annotation is one reference for its image."""

    title, marks, open_ended = "COCO's annotations", {"image_id", "caption"}, False

    def _rows(self, record: Record) -> Iterator[Record]:
        yield {"id": record.get("image_id"), "references": record.get("caption")}

    def described(self, sought: Sequence[str] = ()) -> Self:
        image = super().described().schema.field("id")
        return replace(self, schema=pa.schema([image, ("references", pa.large_list(TEXT))]))


@dataclass(frozen=True)
class KarpathySplits(Reshaped):
    title, marks = "an image of Karpathy's splits", {"sentences", "imgid", "split"}

    def _rows(self, record: Record) -> Iterator[Record]:
        own = {name: value for name, value in record.items() if not isinstance(value, list)}
        references = [sentence["raw"] for sentence in record["sentences"]]
        yield {"id": record.get("cocoid", record["imgid"]), "references": references} | own


@dataclass(frozen=True)
class Squad(Reshaped):
    title, marks = "an article of SQuAD", {"paragraphs"}

    def _rows(self, record: Record) -> Iterator[Record]:
        for paragraph in record["paragraphs"]:
            for asked in paragraph["qas"]:
                yield {
                    "id": asked["id"],
                    "references": [answer["text"] for answer in asked["answers"]],
                    "source": asked.get("question"),
                    "question": asked.get("question"),
                    "context": paragraph.get("context"),
                    "title": record.get("title"),
                    "is_impossible": not asked["answers"],
                }


CAPTION_FILES = (CocoCaptions, KarpathySplits)
"""Predictions for these name their image and their text as COCO's results do."""
