"""The values that filters can name: which are known, and which are near one that is not."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, exists, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from history.db import schema
from history.db.schema import (
    applications,
    key_teams,
    node_versions,
    pods,
    resource_maps,
    tag_sets,
    usage_keys,
)
from history.dimensions import BY_NAME, POOL, TEAM
from history.pricing.model import UNASSIGNED
from history.queries.core import stored
from history.queries.core.base import Cluster
from history.queries.core.reader import Reader
from history.queries.measures.scope import resolve_ids
from history.queries.parameters.model import either
from history.usage import holdings
from history.usage import keys as usage
from si_events.names import VCORE

#: Where no index finds a value, only so many rows of a table and cluster are read for it.
MOST_ROWS = 500_000

_MOST_CANDIDATES = 5000
_MOST_NEAR = 3
_MOST_LISTED = 8
_LONGEST_SHOWN = 100
_INDEXED = ("application", "node")
#: What Kubernetes calls a resource that the scheduler renames.
_RENAMED = {"cpu": VCORE, "cores": VCORE}


class Names:
    """The values of one subject in some clusters, at any time.

    A subject is a dimension such as `user` or `label:team`, a family such as `label` for its keys,
    `resource` or `pod`.
    """

    def __init__(self, reader: Reader, clusters: Sequence[Cluster], subject: str) -> None:
        self._reader, self._clusters, self._subject = reader, clusters, subject
        family, _, self._key = subject.partition(":")
        self._dimension, self._noun = BY_NAME.get(family), family.replace("_", " ")

    def has(self, value: str) -> bool:
        if self._dimension and self._dimension.ids:
            table = schema.metadata.tables[f"{schema.SCHEMA}.{self._dimension.ids[0]}"]
            if any(resolve_ids(self._reader, cluster, table, [value]) for cluster in self._clusters):
                return True
        for source in self._sources():
            found = (
                source.order_by(None) if self._subject in _INDEXED else source.limit(MOST_ROWS)
            ).subquery()
            fits = stored.in_subtree(found.c[0], value) if self._subject == "queue" else found.c[0] == value
            if self._reader.scalars(select(exists().where(fits))).one():
                return True
        return False

    def spelled(self, value: str) -> str:
        """The scheduler lowers the case of a queue's name, and finds the queue by any spelling."""
        lowered = value.lower()
        if self._subject == "queue" and lowered != value and not self.has(value) and self.has(lowered):
            return lowered
        return value

    def split(self, value: str) -> list[str]:
        """The values that commas separate, unless the text is one known value: a name may hold commas."""
        parts = [part.strip() for part in value.split(",") if part.strip()]
        return parts if "," in value and parts and not self.has(value) else [value]

    def unknown(self, value: str) -> str:
        """The note for a value that `has` does not find."""
        if self._key:
            missing = f"Nothing has the {self._noun} {quoted(f'{self._key}={value}')}"
        elif self._dimension and self._dimension.keyed:
            missing = f"Nothing has the {self._noun} {quoted(value)}"
        else:
            missing = f"No {self._noun} is named {quoted(value)}"
        if self._subject not in _INDEXED and any(map(self._is_cut, self._sources())):
            missing += f", as far as {MOST_ROWS:,} rows of each table tell"
        candidates = self.candidates()
        if near := nearest(value, candidates):
            return f"{missing}. {did_you_mean(near)}"
        if not candidates:
            return f"{missing}: no {self._noun} is known at all."
        if len(candidates) <= _MOST_LISTED:
            return f"{missing}. Choose from {', '.join(map(quoted, sorted(candidates)))}."
        return f"{missing}."

    def candidates(self) -> set[str]:
        """Enough of the values to make a suggestion from."""
        found: set[str] = set()
        for source in self._sources():
            value = source.limit(10 * _MOST_CANDIDATES).subquery().c[0]
            found.update(self._reader.scalars(select(value).distinct().limit(_MOST_CANDIDATES)))
        return set(filter(None, found))

    def _is_cut(self, source: Select[Any]) -> bool:
        return self._reader.execute(source.order_by(None).offset(MOST_ROWS).limit(1)).first() is not None

    def _sources(self) -> Iterator[Select[Any]]:
        """Queries of one column that give every value between them, the quickest first."""
        if self._subject == TEAM:
            model = self._reader.cost_model()
            names = [*(team.name for team in model.teams), UNASSIGNED] if model else [UNASSIGNED]
            yield select(func.unnest(literal(names, ARRAY(Text)), type_=Text))
            # Those that `name_from` has found, or that only closed months have.
            for cluster in self._clusters if model and (model.found_teams or model.kept) else ():
                yield select(key_teams.c.team).where(key_teams.c.cluster_id == cluster.id).distinct()
            return
        for cluster in self._clusters:
            if self._dimension and self._subject in self._reader.kept_dimensions(
                cluster
            ):  # these outlast `prune`
                kept = usage.value_of(
                    self._subject, usage.further_value(usage_keys.c.further, self._dimension.column)
                )
                yield select(kept).where(usage_keys.c.cluster_id == cluster.id)
            for rows, cluster_id in self._queries():
                yield rows.where(cluster_id == cluster.id)
            if self._dimension and self._dimension.column == "tags" and self._key:
                yield from self._numbers(cluster, f"{self._dimension.key_prefix}{self._key}")

    def _queries(self) -> Iterator[tuple[Select[Any], ColumnElement[int]]]:
        dimension = self._dimension
        if dimension and dimension.column in usage_keys.c and dimension.name != "partition":
            # The totals also outlast `prune`.
            yield select(usage_keys.c[dimension.column]), usage_keys.c.cluster_id
        if dimension and dimension.name == POOL:
            yield select(schema.node_spans.c.pool), schema.node_spans.c.cluster_id
            if (model := self._reader.cost_model()) and model.pool_label:
                yield from Names(self._reader, self._clusters, f"node_label:{model.pool_label}")._queries()
            return
        for value in self._values():
            [table] = select(value).columns_clause_froms
            yield select(value).order_by(*_NEWEST_FIRST.get(table, ())), table.c.cluster_id

    def _numbers(self, cluster: Cluster, tag: str) -> Iterator[Select[Any]]:
        """The values of a label that numbers a template's pods. Each pod has its own."""
        place, here = func.array_position(_template.numbering_tags, tag), _template.cluster_id == cluster.id
        for found in self._reader.scalars(select(place).where(here, place.is_not(None)).distinct()).all():
            # With IS TRUE it is no join, in which a team's view could be read anew for each row.
            has_it = _told.template_id.in_(select(_template.template_id).where(here, place == found))
            numbers = select(func.split_part(_told.numbers, ",", found, type_=Text))
            yield numbers.where(_told.cluster_id == cluster.id, has_it.is_(True))

    def _values(self) -> Sequence[ColumnElement[Any]]:
        if self._subject in _VALUES:
            return _VALUES[self._subject]
        assert self._dimension
        column, prefix = self._dimension.column, self._dimension.key_prefix
        if prefix is None:
            return [holdings.OF_POD[column]]
        if self._key:
            return [
                each.op("->>", return_type=Text)(literal(prefix + self._key, Text)) for each in _MAPS[column]
            ]
        # Null for a key that lacks the prefix.
        keys = [*map(func.jsonb_object_keys, _MAPS[column])]
        keys += [func.unnest(_template.numbering_tags)] * (column == "tags")
        return [func.substring(each, f"^{re.escape(prefix)}(.*)", type_=Text) for each in keys]


_told, _template = schema.kubernetes_pods.c, schema.pod_templates.c
#: Where the maps of each family are. What a placeholder borrows is some pod's own.
_MAPS: dict[str, Sequence[ColumnElement[Any]]] = {
    "tags": [tag_sets.c.tags, _template.tags],
    "node_labels": [holdings.node_labels, func.jsonb_array_elements(schema.nodes.c.label_maps)],
    "namespace_labels": [func.jsonb_array_elements(schema.namespaces.c.label_maps)],
}
#: Where a subject's values are, if not just in the one table that `holdings` reads them from.
_VALUES: dict[str, Sequence[ColumnElement[Any]]] = {
    "partition": [schema.partitions.c.name],
    "queue": [schema.queues.c.path, applications.c.queue],
    "group": [func.unnest(applications.c.groups, type_=Text)],
    "namespace": [tag_sets.c.namespace, _template.namespace, applications.c.namespace],
    "pod": [pods.c.pod_name, _told.name, pods.c.key, _told.uid],
    **{name: [schema.pod_details.c[name]] for name in ("workload", "role", "creator", "priority")},
    "reason": [_told.reason, func.unnest(_told.problems, type_=Text), _told.disruption],
    "resource": [
        func.jsonb_object_keys(column, type_=Text)
        for column in (resource_maps.c.resources, node_versions.c.capacity)
    ],
}
_NEWEST_FIRST: dict[Any, Sequence[ColumnElement[Any]]] = {
    applications: [applications.c.start_ns.desc()],
    pods: [pods.c.closed_ns.desc()],
    schema.kubernetes_pods: [_told.created_ns.desc()],
}


def nearest(value: str, candidates: set[str]) -> list[str]:
    """The few that the user may have meant: another case, a part of it, or a slip of the finger."""
    typed = value[:_LONGEST_SHOWN].strip().lower()
    lowered = {candidate.lower(): candidate for candidate in sorted(candidates)}
    meant = [_RENAMED.get(typed, typed), *(part.strip() for part in typed.split(","))]
    near = [each for each in meant if each in lowered]
    near = near or [
        *sorted((each for each in lowered if typed and typed in each), key=len),
        *difflib.get_close_matches(typed, lowered, _MOST_NEAR, 0.7 if len(typed) > 3 else 0.6),
    ]
    return [lowered[each] for each in dict.fromkeys(near)][:_MOST_NEAR]


def did_you_mean(near: Sequence[str]) -> str:
    return f"Did you mean {either([*map(quoted, near)])}?"


def quoted(value: str) -> str:
    return repr(value if len(value) <= _LONGEST_SHOWN else f"{value[:_LONGEST_SHOWN]}…")
