"""The rows that an earlier export wrote and `prune` has since taken from the database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from history.lake.datasets import EVENTS, Dataset
from history.lake.parts import Parts
from history.times import to_datetime

#: The `end_reason` or `outcome` of a pod that ended and was pruned between two exports.
PRUNED = "pruned"


class PrunedRows:
    """Of the rows that start before the cutoff, the database keeps few: those of pods that outlived it."""

    def __init__(self, dataset: Dataset, parts: Parts, cutoff_ns: int) -> None:
        assert dataset.start
        self._dataset, self._start, self._schema = dataset, dataset.start, parts.schema
        self._cutoff = cutoff_ns if dataset is EVENTS else to_datetime(cutoff_ns)
        self._survivors: dict[tuple[Any, ...], list[tuple[Any, Any]]] = defaultdict(list)
        for start, end, *subject in parts.before(
            self._cutoff, self._start, dataset.end or self._start, *dataset.subject
        ):
            self._survivors[tuple(subject)].append((start, end))
        key_type = self._schema.field(dataset.subject[0]).type
        self._keys = pa.array([subject[0] for subject in self._survivors], key_type)

    def among(self, pieces: Iterable[pa.Table], seen_ns: int) -> Iterator[pa.Table]:
        """Those of a file's rows. What it shows as open was last seen so at `seen_ns`."""
        for piece in map(self._with_todays_columns, pieces):
            old = piece.filter(pc.field(self._start) < self._cutoff)
            in_doubt = pc.is_in(old[self._dataset.subject[0]], self._keys)
            gone = [not self._survives(row, seen_ns) for row in old.filter(in_doubt).to_pylist()]
            yield self._ended(old.filter(pc.invert(in_doubt)), seen_ns)
            yield self._ended(old.filter(in_doubt).filter(pa.array(gone, pa.bool_())), seen_ns)

    def _with_todays_columns(self, piece: pa.Table) -> pa.Table:
        columns = [
            piece[field.name] if field.name in piece.column_names else pa.nulls(len(piece), field.type)
            for field in self._schema
        ]
        return pa.Table.from_arrays(columns, schema=self._schema)

    def _survives(self, row: dict[str, Any], seen_ns: int) -> bool:
        """A key can be used again, so the times must fit too. Later facts may have moved unsure ones."""
        start, end = row[self._start], row[self._dataset.end or self._start]
        is_unsure = end is None or row.get("estimated", False)
        end = end or to_datetime(seen_ns)
        return any(
            its_start == start or (is_unsure and its_start < end and (its_end is None or start < its_end))
            for its_start, its_end in self._survivors.get(
                tuple(row[name] for name in self._dataset.subject), ()
            )
        )

    def _ended(self, rows: pa.Table, seen_ns: int) -> pa.Table:
        """An end that nobody can tell any more takes the last moment at which the pod was seen."""
        end = self._dataset.end
        if end is None or not rows[end].null_count:
            return rows
        is_open = pc.is_null(rows[end])
        values = {end: to_datetime(seen_ns), "ended_ns": seen_ns, "estimated": True}
        for name, value in (values | {"end_reason": PRUNED, "outcome": PRUNED}).items():
            if name in rows.column_names:
                filled = pc.if_else(is_open, pa.scalar(value, rows[name].type), rows[name])
                rows = rows.set_column(rows.column_names.index(name), name, filled)
        return rows
