"""Makes one row of the rows of each group: a ranking with its judgements, or lists of samples."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.hashing import hash_rows
from saiten.infra.quoting import private, quote
from saiten.metrics.base.ordered import ScoreTable
from saiten.metrics.base.sums import Cells, find_cells
from saiten.tasks.plan.plan import Gathering, RankedList
from saiten.tasks.table import UNLABELLED

KEY = "<group>"
"""The column that holds a hash of each row's system and group."""
UNRANKED = float(np.finfo(np.float64).min)
"""The score of an item that was judged and not retrieved."""


def number_column(ranking: RankedList, role: str) -> str:
    """The column of a ranking's scores or grades as float64, which are NaN in an invalid row."""
    return f"<{role} of {ranking}>"


def group_name(column: str, value: object) -> str:
    """How a message begins that is about one group."""
    return private(f"The group with {column} {quote(value)}", f"A group of {column!r}")


@dataclass(frozen=True)
class GroupRows:
    gathering: Gathering
    shared: tuple[str, ...]
    """The columns that must have one value in a group."""

    def gathered(self, table: pa.Table) -> pa.Table:
        table, cells = self._checked(table)
        columns = {name: plain(table[name]).take(cells.first_rows) for name in self.shared}
        if UNLABELLED in table.column_names:
            columns[UNLABELLED] = plain(table[UNLABELLED]).take(cells.first_rows)
        bounds = offsets_of(np.bincount(cells.of_row))
        for name, column in self.gathering.samples.items():
            samples = plain(table[column]).take(np.argsort(cells.of_row, kind="stable"))
            columns[name] = pa.LargeListArray.from_arrays(bounds, samples)
        item = self.gathering.item
        for ranking in self.gathering.rankings:
            order, top, judged = self._ranked(table, cells, ranking)
            ids = plain(table[item]) if item else pa.array(np.arange(len(table)))
            grades = to_numpy(plain(table[number_column(ranking, "reference")]))
            # A group with an invalid row gets no judgements, and so is counted as skipped.
            judged &= np.repeat(np.bincount(cells.of_row, np.isnan(grades)) == 0, np.diff(bounds))
            pairs = pa.StructArray.from_arrays(
                [ids.take(order[judged]), grades[order[judged]]], ["id", "grade"]
            )
            [ranked], [judgements] = ranking.inputs.values()
            columns[ranked] = pa.LargeListArray.from_arrays(
                offsets_of(top)[bounds], ids.take(order[top])
            )
            columns[judgements] = pa.LargeListArray.from_arrays(offsets_of(judged)[bounds], pairs)
        return pa.table(columns)

    def pruned(self, table: pa.Table) -> pa.Table:
        """Without the rows that can no longer matter, whatever rows are yet to come."""
        table, cells = self._checked(table)
        keep = np.full(len(table), bool(self.gathering.samples))
        keep[cells.first_rows] = True
        for ranking in self.gathering.rankings:
            order, top, judged = self._ranked(table, cells, ranking)
            keep[order[top | judged]] = True
        return table.filter(keep)

    def _checked(self, table: pa.Table) -> tuple[pa.Table, Cells]:
        """The rows that count, and their groups."""
        table = table.combine_chunks()
        cells = find_cells([plain(table[KEY])], len(table))
        if UNLABELLED in table.column_names:  # a group stays unlabelled only if all its rows are
            labelled = ~to_numpy(plain(table[UNLABELLED]))
            table = table.filter(
                labelled | (np.bincount(cells.of_row, labelled) == 0)[cells.of_row]
            )
            cells = find_cells([plain(table[KEY])], len(table))
        for name in self.shared[1:]:
            hashes = hash_rows([table[name]])
            for row in np.flatnonzero(hashes != hashes[cells.first_rows][cells.of_row])[:1]:
                raise InputError(
                    f"{self._name(table, row)} has several values of {name!r}. With --group, a "
                    "weight, a slice or a cluster belongs to the whole group. Make it the same in "
                    "all its rows, or choose the rows with --where."
                )
        if (item := self.gathering.item) and self.gathering.rankings:
            hashes = hash_rows([table[KEY], table[item]])
            in_order = np.sort(hashes)
            for repeated in in_order[1:][in_order[1:] == in_order[:-1]][:1]:
                row = int(np.argmax(hashes == repeated))
                twice = private(f"the {item} {quote(table[item][row].as_py())}", f"one {item}")
                raise InputError(
                    f"{self._name(table, row)} has {twice} twice. "
                    "Keep one row for each item, or name a finer --group."
                )
        return table, cells

    def _name(self, table: pa.Table, row: int) -> str:
        group = self.gathering.group
        return group_name(group, table[group][int(row)].as_py())

    def _ranked(
        self, table: pa.Table, cells: Cells, ranking: RankedList
    ) -> tuple[Array, Array, Array]:
        """The rows by group and from the best down; which of those a metric reads as results; and
        which as judgements: any with a grade, and the first, so that each group has one."""
        scores, grades = (
            to_numpy(plain(table[number_column(ranking, r)])) for r in ("score", "reference")
        )
        groups, rows = cells.of_row.astype(np.int32), np.arange(len(table))
        entries = ScoreTable(
            groups, -np.nan_to_num(scores), rows, np.zeros(len(rows), np.int16)
        ).sorted()
        order, same_group = entries.truth.copy(), entries.series[1:] == entries.series[:-1]
        as_before = np.append(False, same_group & (entries.scores[1:] == entries.scores[:-1]))
        if len(tied := np.flatnonzero(as_before | np.append(as_before[1:], False))):
            ties = pl.DataFrame({"run": np.cumsum(~as_before[tied]), "row": order[tied]})
            if item := self.gathering.item:  # trec_eval compares ids as text
                key = pl.Series(plain(table[item]).take(order[tied]).cast(pa.large_string()))
            else:
                key = pl.Series(-grades[order[tied]])
            order[tied] = ties.with_columns(key=key).sort("run", "key", descending=[False, True])[
                "row"
            ]
        ranks = rows - offsets_of(np.bincount(groups))[entries.series]
        top = (ranks < self.gathering.rankings[ranking]) & (entries.scores != -UNRANKED)
        return order, top, (grades[order] != 0) | (ranks == 0)
