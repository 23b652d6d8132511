"""Bringing one view's files up to date. A day is one file, which is replaced whole if its rows changed."""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
from sqlalchemy import Connection, func, select

from history.db.described_events import at_positions
from history.db.schema import DAY_NS, events
from history.lake import layout, parquet
from history.lake.datasets import EVENTS, Cluster, Dataset
from history.lake.export_files import ExportFiles, File, Series
from history.lake.layout import NO_DAY
from history.lake.parquet import DamagedError
from history.lake.parts import Fingerprint
from history.lake.pruned_rows import PrunedRows
from history.wording import counted


class ViewExport:
    """With `appended_from`, the events before that position are known not to have changed."""

    def __init__(
        self,
        connection: Connection,
        cluster: Cluster,
        dataset: Dataset,
        exported: ExportFiles,
        appended_from: int | None,
    ) -> None:
        self._dataset, self._exported = dataset, exported
        self._cutoff_ns = dataset.cutoff_ns(cluster.progress)
        self._seen_ns = exported.state.finished.observed_ns if exported.state.finished else 0
        folder = layout.view_folder(dataset.name, cluster.name)
        present = {day for path in exported.look_into(folder) if (day := layout.day_of(path)) is not None}
        recorded = {
            day: Fingerprint.parse(written.fingerprint)
            for path, written in exported.state.files.items()
            if path.startswith(f"{folder}/") and (day := layout.day_of(path)) is not None
        }
        first = 0 if appended_from is None else _first_day_with_news(connection, cluster, appended_from)
        parts = dataset.parts(connection, cluster)
        found = {day: each for day, each in recorded.items() if day < first and each.rows}
        found |= parts.fingerprints(first)
        self.series = Series(
            parts,
            {
                day: File(layout.view_file(dataset.name, cluster.name, day), found.get(day, Fingerprint()))
                for day in sorted({NO_DAY, *present, *found})
            },
        )
        if lost := [day for day in recorded.keys() - present if self._may_hold_pruned(day)]:
            exported.report.notes.append(
                f"{counted(len(lost), 'file has', 'files have')} gone from "
                f"{exported.storage.describe(folder)}. The database no longer has all of their rows."
            )

    def _may_hold_pruned(self, day: int) -> bool:
        return day != NO_DAY and day * DAY_NS < self._cutoff_ns

    def write(self) -> None:
        exported, schema = self._exported, self.series.parts.schema
        for day, file, fresh in self.series.read(exported.is_stale):
            if file.path in exported.sizes and self._may_hold_pruned(day):
                try:
                    self._merge(day, file, fresh)
                except DamagedError as error:
                    raise DamagedError(
                        f"{error} It may hold the only copy of pruned rows, so it was left as it is. "
                        "If it is damaged, put a good copy there, or delete it to go on without them."
                    ) from None
            elif file.fingerprint.rows or day == NO_DAY:
                exported.write(file, schema, fresh)
            else:
                exported.remove(file.path)

    def _merge(self, day: int, file: File, fresh: Iterator[pa.Table]) -> None:
        exported = self._exported
        seen_ns = max(self._seen_ns, parquet.observed_ns(exported.storage, file.path))
        if self._dataset is EVENTS and not file.fingerprint.rows and (day + 1) * DAY_NS <= self._cutoff_ns:
            exported.keep(file)
            return
        pruned = self._pruned.among(parquet.read(exported.storage, file.path), seen_ns)
        if not exported.write(file, self.series.parts.schema, fresh, pruned):
            exported.remove(file.path)

    @cached_property
    def _pruned(self) -> PrunedRows:
        return PrunedRows(self._dataset, self.series.parts, self._cutoff_ns)


def _first_day_with_news(connection: Connection, cluster: Cluster, position: int) -> int:
    new = (events.c.cluster_id == cluster.id, at_positions(events, position, 2**63 - 1))
    first_ns: int | None = connection.scalar(select(func.min(events.c.timestamp_ns)).where(*new))
    return (cluster.progress.observed_ns or 0) // DAY_NS + 1 if first_ns is None else first_ns // DAY_NS
