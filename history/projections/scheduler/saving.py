"""Writing a batch of rows to the derived tables."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, select, text, update

from history.db import bulk, schema
from history.db.schema import SCHEMA, aliases, application_versions, applications, nodes, pods
from history.db.statistics import vacuum
from history.db.summaries import read_until
from history.db.time_partitions import OPEN, Span
from history.projections import summaries, totals
from history.projections.kubernetes import node_listings
from history.projections.kubernetes.ends import move_ends
from history.projections.kubernetes.names import name_pods
from history.projections.scheduler.event_rows import EventRows
from history.projections.scheduler.rows import POD_COLUMNS, Rows
from history.projections.scheduler.rules.records import Merge
from history.projections.side import Target

#: The columns that say whom an object's pods are billed to.
BILLING_COLUMNS = {
    applications.name: ("partition_id", "queue", "user_name", "groups", "namespace", "pod_labels"),
    nodes.name: ("reported_type", "reported_labels"),
}
#: What the summaries read of an application. Of the last three, only whether it failed, or never ran.
_SUMMARIZED = (*BILLING_COLUMNS[applications.name], "queue_id", "start_ns", "state", "running_ns", "end_ns")
_CLOSED, _POD_ID, _FIRST, _START, _APP_ID = map(
    POD_COLUMNS.index, ("closed_ns", "pod_id", "first_ns", "start_ns", "app_id")
)
_KEY, _END_ESTIMATED, _POD_NAME = map(POD_COLUMNS.index, ("key", "end_estimated", "pod_name"))
_POD_STATISTICS = "cluster_id, closed_ns, first_ns, from_ns, app_id, node_id, tag_set_id, resource_map_id"
_MAX_KNOWN_IDS = 200_000
_VACUUM_ROWS = 1500


class Store:
    """One cluster's derived tables. It remembers enough of them to skip needless work."""

    def __init__(self, connection: Connection, cluster_id: int, live: Rows | None = None) -> None:
        self.connection = connection
        self.cluster_id = cluster_id
        self._billing: dict[str, tuple[Any, ...]] = {}
        self._dead_open_rows = 0
        self._written: set[Span] = set()
        self._stored_ids: defaultdict[str, set[int]] = defaultdict(set)
        for table in BILLING_COLUMNS:
            self._rebilled(live or Rows(), table)

    def save_events(self, events: EventRows, encoded: bulk.Load | None = None) -> None:
        connection = self.connection
        for name, rows in events.lookups().items():
            new = map(rows.__getitem__, _unstored(rows, self._stored_ids[name]))
            bulk.upsert(connection, schema.metadata.tables[f"{SCHEMA}.{name}"], self.cluster_id, new, "keep")
        bulk.send(connection, encoded or bulk.encode(bulk.cursor_of(connection), schema.events, events.rows))

    def save(
        self,
        rows: Rows,
        rolled_until_ns: int = 0,
        observed_ns: int | None = None,
        encoded_pods: bulk.Load | None = None,
    ) -> None:
        """With the watermark, rollups are corrected; with `observed_ns`, changed days are noted."""
        connection, cluster_id = self.connection, self.cluster_id
        cause = "late facts" if observed_ns else None
        self._outdate_summaries(rows)
        with totals.correcting(
            connection, cluster_id, rolled_until_ns, self._scopes(rows, rolled_until_ns)
        ) as changes:
            self._save_lookups(rows)
            for name, listed in rows.tables.items():
                bulk.upsert(connection, schema.metadata.tables[f"{SCHEMA}.{name}"], cluster_id, listed)
            self._delete_pods(rows.replaced_pods)
            encoded_pods = encoded_pods or bulk.encode(bulk.cursor_of(connection), pods, rows.pods)
            self._written |= bulk.send(connection, encoded_pods)
            name_pods(connection, cluster_id, {row[_KEY] for row in rows.pods if row[_POD_NAME] is None})
            move_ends(connection, cluster_id, {row[_KEY] for row in rows.pods if row[_END_ESTIMATED]})
            for merge in rows.merges:
                self._merge(merge)
        totals.note_revisions(connection, cluster_id, changes, cause)
        counts = ({"what": what, "count": count} for what, count in rows.unknowns.items())
        bulk.upsert(connection, schema.unknowns, cluster_id, counts, "add")
        names = {row["name"] for row in rows.tables.get(nodes.name, ())}
        if names and node_listings.has_any(connection, cluster_id):
            target = Target(connection, cluster_id, rolled_until_ns)
            node_listings.describe_nodes(target, names)
            totals.note_revisions(connection, cluster_id, target.changes, cause)

    def _outdate_summaries(self, rows: Rows) -> None:
        connection, cluster_id = self.connection, self.cluster_id
        if not (until_ns := read_until(connection, cluster_id)):
            return
        new = {row["id"]: _as_summarized(row) for row in rows.tables.get(applications.name, ())}
        app = applications.c
        stored = select(app.id, *app[_SUMMARIZED]).where(
            app.cluster_id == cluster_id, bulk.is_among(app.id, new), app.start_ns + 0 < until_ns
        )
        changed = {
            row["id"]
            for row in connection.execute(stored).mappings()
            if _as_summarized(row) != new[row["id"]]
        }
        if changed:
            summaries.outdate_pods(connection, cluster_id, bulk.is_among(pods.c.app_id, changed))
        places = (*(row[_CLOSED] for row in rows.pods), *(closed_ns for closed_ns, _ in rows.replaced_pods))
        summaries.outdate(connection, cluster_id, places)

    def _scopes(self, rows: Rows, rolled_until_ns: int) -> list[ColumnElement[bool]]:
        """The pods whose usage before the watermark this batch may change."""
        app_ids = self._rebilled(rows, applications.name)
        app_ids.update(id for merge in rows.merges for id in (merge.from_id, merge.into_id))
        node_ids = self._rebilled(rows, nodes.name)
        scopes = [
            bulk.is_among(column, ids)
            for column, ids in ((pods.c.app_id, app_ids), (pods.c.node_id, node_ids))
            if ids
        ]
        # An exact start can replace an estimated one that was earlier, so a pod's first sight decides.
        early = {
            row[_POD_ID]: row[_CLOSED]
            for row in rows.pods
            if row[_FIRST] < rolled_until_ns and row[_START] and row[_APP_ID]
        }
        if early:
            places = {*early.values(), *(closed_ns for closed_ns, id in rows.replaced_pods if id in early)}
            scopes.append(bulk.is_among(pods.c.closed_ns, places) & bulk.is_among(pods.c.pod_id, early))
        return scopes

    def _rebilled(self, rows: Rows, table: str) -> set[str]:
        found = set()
        for row in rows.tables.get(table, ()):
            billing = tuple(map(row.get, BILLING_COLUMNS[table]))  # an old checkpoint lacks some
            if self._billing.pop(row["id"], billing) != billing:
                found.add(row["id"])
            if row["live"]:
                self._billing[row["id"]] = billing
        return found

    def _save_lookups(self, rows: Rows) -> None:
        new_resource_maps = _unstored(rows.resource_maps, self._stored_ids[schema.resource_maps.name])
        resource_maps = (
            {"resource_map_id": id, "resources": rows.resource_maps[id]} for id in new_resource_maps
        )
        bulk.upsert(self.connection, schema.resource_maps, self.cluster_id, resource_maps, "keep")
        new_tags = _unstored(rows.tag_sets, self._stored_ids[schema.tag_sets.name])
        tags = (
            {"tag_set_id": id, "namespace": rows.tag_sets[id][0], "tags": rows.tag_sets[id][1]}
            for id in new_tags
        )
        bulk.upsert(self.connection, schema.tag_sets, self.cluster_id, tags, "keep")

    def _delete_pods(self, replaced: list[tuple[int, int]]) -> None:
        for is_open in (True, False):
            group = [pair for pair in replaced if (pair[0] == schema.OPEN_NS) == is_open]
            if group:
                self._dead_open_rows += len(group) * is_open
                places = [closed_ns for closed_ns, _ in group]
                self.connection.execute(
                    delete(pods).where(
                        pods.c.cluster_id == self.cluster_id,
                        pods.c.closed_ns.between(min(places), max(places)),
                        bulk.is_among(pods.c.pod_id, (id for _, id in group)),
                    )
                )

    def _merge(self, merge: Merge) -> None:
        moved_version = application_versions.c.version + merge.version_offset
        for column, more in (
            (pods.c.app_id, {}),
            (pods.c.preemptor_id, {}),
            (aliases.c.id, {}),
            (application_versions.c.id, {"version": moved_version}),
        ):
            table = column.table
            self.connection.execute(
                update(table)
                .where(table.c.cluster_id == self.cluster_id, column == merge.from_id)
                .values({column.name: merge.into_id, **more})
            )
        self.connection.execute(
            delete(applications).where(
                applications.c.cluster_id == self.cluster_id, applications.c.id == merge.from_id
            )
        )
        self._billing.pop(merge.from_id, None)

    def tidy(self) -> None:
        """Between transactions. Every pod passes through the open ones, faster than autovacuum looks."""
        if self._dead_open_rows < _VACUUM_ROWS:
            return
        self._dead_open_rows = 0
        vacuum(self.connection, OPEN.name(pods))

    def analyze(self, *, all_partitions: bool = False) -> None:
        """Give the planner statistics now: it would otherwise take freshly filled tables for empty."""
        self.connection.execute(text("SET LOCAL default_statistics_target = 20"))  # a rough sample will do
        name = partial(bulk.name_in, self.connection)
        # To analyze all partitions keeps others from adding one until the commit, which must then be near.
        written = [span.name(pods) for span in sorted(self._written)]
        for table, columns in (
            *(
                (each, _POD_STATISTICS)
                for each in ([name(pods)] if all_partitions or name(pods) != pods.fullname else written)
            ),
            (name(applications), "cluster_id, id, start_ns, end_ns, queue, user_name"),
            (name(nodes), "cluster_id, id"),
            (name(schema.tag_sets), "cluster_id, tag_set_id"),
            (name(schema.resource_maps), "cluster_id, resource_map_id"),
        ):
            self.connection.execute(text(f"ANALYZE (SKIP_LOCKED) {table} ({columns})"))
        self._written = set()


def _as_summarized(application: Mapping[Any, Any]) -> list[Any]:
    *values, state, running_ns, end_ns = map(application.get, _SUMMARIZED)
    values = [list(value) if isinstance(value, tuple) else value for value in values]
    return [*values, state and state == "Failed", running_ns is None and end_ns is not None]


def read_unknowns(connection: Connection, cluster_id: int) -> dict[str, int]:
    table = schema.unknowns.c
    return dict(
        connection.execute(select(table.what, table["count"]).where(table.cluster_id == cluster_id)).all()
    )


def _unstored(content: dict[int, Any], stored: set[int]) -> list[int]:
    new = [id for id in content if id not in stored]
    if len(stored) > _MAX_KNOWN_IDS:
        stored.clear()
    stored.update(new)
    return new
