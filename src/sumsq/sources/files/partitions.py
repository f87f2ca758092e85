"""Hive partition columns, whose cells are in the names of folders."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from sumsq.sources.base import Batch, ColumnValues, Part, Wanted
from sumsq.sources.batches import take_rows
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.file_table import FilePart
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes


class PartitionedPart(NamedTuple):
    part: FilePart
    wanted: tuple[Wanted, ...]
    constants: Mapping[Wanted, ColumnValues]  # of one row each

    @property
    def size(self) -> int:
        return self.part.size

    def split(self) -> Iterator[Part]:
        return (partial(self._completed, part) for part in self.part.split())

    def __call__(self) -> Batch:
        return self._completed(self.part)

    def _completed(self, part: Part) -> Batch:
        batch = part()
        columns = {**batch.columns}
        for wanted, cell in self.constants.items():
            columns[wanted] = take_rows(cell, np.zeros(batch.rows, np.intp))
        return batch._replace(columns={wanted: columns[wanted] for wanted in self.wanted})


def partition_cells(
    files: Sequence[File], name: str, options: ReadOptions, notes: ReadingNotes
) -> Cells:
    """One cell for each file."""
    text = pl.Series([dict(file.partitions).get(name) or None for file in files], dtype=pl.String)
    return Cells(text, name, partial(_path_of, files), options, notes)


def _path_of(files: Sequence[File], row: int) -> str:
    return f"the path {files[row].shown}"
