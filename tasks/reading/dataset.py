"""The two steps of reading: look at the files, then cut them into partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from saiten.infra.files import File
from saiten.metrics.contract.cluster import Cluster, Partition
from saiten.metrics.contract.kinds import ANYTHING
from saiten.metrics.engine.plan import Plan
from saiten.tasks.reading.collection import Collection
from saiten.tasks.reading.formats.detect import open_source
from saiten.tasks.reading.settings import Reading
from saiten.tasks.reading.sizing import PARTITION_BYTES, Size
from saiten.tasks.reading.source import Wanted
from saiten.tasks.reading.splitting import split_collection


@dataclass(frozen=True)
class Dataset:
    name: str
    schema: pa.Schema
    """Every addressable column, typed as far as footers and the heads of files tell."""
    files: Sequence[File]
    rows: Collection

    def fits_one_partition(self, plan: Plan) -> bool:
        """Whether there is so little data that a cluster would only slow the run."""
        return self.rows.weight(_wanted(plan)) <= PARTITION_BYTES


@dataclass(frozen=True)
class Split:
    partitions: Sequence[Partition]
    schema: pa.Schema
    """The dataset's, with the types that the partitions give. Plan again if it differs."""
    warnings: Sequence[str]


def inspect(settings: Reading) -> Dataset:
    """Lists the files, and reads only their footers or heads."""
    rows = Collection.open(settings.input, partial(open_source, settings=settings))
    return Dataset(rows.name, rows.schema, [member.source.file for member in rows.members], rows)


def split(dataset: Dataset, plan: Plan, cluster: Cluster) -> Split:
    wanted = _wanted(plan)
    parts = split_collection(dataset.rows, wanted, Size.of(wanted, plan.partition_rows), cluster)
    schema = pa.schema((f.name, parts.types.get(f.name, f.type)) for f in dataset.schema)
    return Split(parts.partitions, schema, parts.warnings)


def _wanted(plan: Plan) -> Wanted:
    return {name: frozenset(kinds - {ANYTHING}) for name, kinds in plan.columns().items()}
