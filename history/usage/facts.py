"""The SELECTs that define `pod_facts` and `unseen_facts`, and the statements that store their rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    Text,
    all_,
    and_,
    any_,
    bindparam,
    case,
    cast,
    exists,
    false,
    func,
    literal,
    literal_column,
    null,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, Insert, array, insert

from history.db.bulk import Bigints
from history.db.schema import (
    DAY_NS,
    Say,
    applications,
    kubernetes_owners,
    kubernetes_pods,
    pod_facts,
    pod_templates,
    pods,
    pruned_keys,
    unseen_facts,
)
from history.dimensions import DIMENSIONS, SCHEDULER_DIMENSIONS, dimension_of
from history.usage import endings, holdings, keys, measured, unseen_pods
from history.usage.causes import holds
from history.usage.choice import Choice
from history.usage.holdings import OF_POD, Value, labelled
from history.usage.reuse import built_once
from si_events.names import LABEL_PREFIX

_pod, _app, _told, _template = pods.c, applications.c, kubernetes_pods.c, pod_templates.c
_SERIALS = bindparam("serials", type_=Bigints())
_HASHED = ("key_id", "detail_id", "outcome_id")
#: The labels by which a pod asks for a queue, the stronger first.
_QUEUE_LABELS = ("yunikorn.apache.org/queue", "queue")


class Basis(NamedTuple):
    """What a cluster's facts depend on, beside its tables."""

    cluster_id: int
    named: tuple[str, ...]  # the further dimensions that the cost model names
    pods_from_ns: int


def of_pods(basis: Basis, chosen: ColumnElement[bool]) -> Select[Any]:
    """The facts of some rows of `pods`, with the content of their keys in place of the ids."""
    oom_killed = endings.oom_killed(basis.cluster_id)
    outcome = endings.of_seen(basis.cluster_id) | {
        "end_reason": _pod.end_reason,
        "oom_killed": oom_killed,
        "oom_limit": case((oom_killed, _told.oom_limit_bytes)),
        "start_estimated": _pod.start_estimated,
        "wait_reasons": func.jsonb_path_query_array(_pod.waits, literal_column("'$[*].reason'"), type_=JSONB),
    }
    own = {name: _pod[name] for name in pod_facts.c.keys() if name in _pod} | {  # noqa: SIM118
        **endings.held(basis.cluster_id),
        "is_long": _pod.closed_ns - _pod.first_ns > DAY_NS,
        "app_serial": _app.serial,
        "node_serial": keys.LOOKUPS["node_serial"].key,
        "next_ns": holdings.next_size_ns(_pod, basis.cluster_id, basis.pods_from_ns),
        "is_request": (_pod.part == 0) & _pod.replaces_pod_id.is_(None),
        "allocation_key": _pod.key,
        "pod_name": holdings.pod_name,
    }
    keyed = _key_values(basis, OF_POD | holdings.of_its_node(basis.cluster_id), null())
    described = (
        select(*labelled(own | holds.INPUTS | _in_run() | outcome | keyed))
        .select_from(holdings.joined())
        .where(_pod.cluster_id == basis.cluster_id, _pod.closed_ns >= basis.pods_from_ns, chosen)
        .cte("described")
    )
    return holds.with_holds(_with_use(basis, described), described, basis.cluster_id, basis.pods_from_ns)


def _in_run() -> dict[str, Value]:
    """A run is what the pod's operator or Job calls one, or else one life of its application."""
    owner = kubernetes_owners.c
    may_retry = (_template.owner_kind == "Job") & ~owner.gone & owner.outcome.is_(None)
    does_work = (_pod.kind == "pod") & _template.placeholder.is_not(True)
    # A gang that timed out may have had nothing but placeholders.
    counts = ~_pod.superseded & (does_work | (_app.running_ns.is_(None) & _app.end_ns.is_not(None)))
    # A name may be used again, so it is hashed with the number of its application's life.
    place = func.concat(OF_POD["namespace"], "/", OF_POD["workload"], type_=Text)
    run_id = func.coalesce(
        owner.run_id,
        func.hashtextextended(place + owner.run_name, _app.serial),
        _template.run_id,
        func.hashtextextended(place + _template.run_name, _app.serial),
        case((holdings.IS_SHARED, func.hashtextextended(place, _app.serial)), else_=_app.serial),
    )
    return {
        "run_id": case((counts & _app.serial.is_not(None), run_id)),
        "does_work": does_work,
        "has_ended": _pod.end_ns.is_not(None) & may_retry.is_not(True),
        "application_failed": (_app.state == "Failed").is_(True),
        "verdict": endings.VERDICT,
        "step_id": case((endings.SAY != Say.SERVES, _told.step_id)),
    }


def _with_use(basis: Basis, described: Any) -> Select[Any]:
    """Not for a long pod, whose sums would change every hour, nor one whose first samples were pruned."""
    pod = described.c
    is_summed = and_(~pod.is_long, pod.from_ns >= basis.pods_from_ns, pod.from_ns < pod.until_ns)
    held = select(*pod[*keys.POD_ROW, *measured.MATCHED_BY]).where(is_summed).subquery()
    ends = (func.min(pod.from_ns), func.max(pod.until_ns))
    start_ns, end_ns = (select(end).where(is_summed).scalar_subquery() for end in ends)
    spans = measured.matched(held, basis.cluster_id, start_ns, end_ns)
    use = measured.totals(spans, keys.POD_ROW).subquery()
    same = and_(*(use.c[name] == pod[name] for name in keys.POD_ROW))
    return select(described, *use.c[measured.FIGURES]).outerjoin_from(described, use, same)


def of_unseen_pods(basis: Basis, observed_ns: int, chosen: ColumnElement[bool]) -> Select[Any]:
    """Such a pod has the queue and user of its application, or else those that it would have got."""
    labels = (
        holdings.tags_by_kubernetes.op("->>", return_type=Text)(LABEL_PREFIX + each) for each in _QUEUE_LABELS
    )
    asked = func.lower(func.coalesce(*labels), type_=Text)
    path = case((func.starts_with(asked + ".", "root."), asked), else_="root." + asked)
    values = unseen_pods.of_pod(basis.cluster_id) | {
        "queue": func.coalesce(_app.queue, path),
        "user_name": func.coalesce(_app.user_name, _template.creator),
    }
    has_no_application = _app.id.is_(None)
    unknown = {
        "partition": _app.partition_id.is_(None),
        "queue": values["queue"].is_(None),
        "user": has_no_application & values["user_name"].is_(None),
        "group": has_no_application,
        **{each.name: true() for each in SCHEDULER_DIMENSIONS},
    }
    own = {"cluster_id": _told.cluster_id, "first_ns": _told.created_ns, "app_serial": _app.serial}
    columns = labelled(
        own | {"uid": _told.uid, "last_ns": _told.created_ns} | _key_values(basis, values, _names(unknown))
    )
    return (
        select(*columns)
        .select_from(unseen_pods.joined(basis.cluster_id, observed_ns))
        .where(unseen_pods.is_unseen(basis.cluster_id, basis.pods_from_ns), chosen)
    )


def of_bare_applications(basis: Basis, chosen: ColumnElement[bool]) -> Select[Any]:
    """Those that have no pod: seen, unseen or pruned. Release 2 kept no trace of the pods that it pruned."""
    values: dict[str, Value] = {name: cast(null(), value.type) for name, value in _TYPED.items()}
    values |= {
        name: OF_POD[name] for name in ("partition_id", "queue", "queue_id", "user_name", "group_name")
    }
    values |= {"application_id": _app.name, "namespace": _app.namespace, "kind": cast(literal("pod"), Text)}
    values["workload"] = holdings.without_generated_suffix(_app.name)
    unknown: dict[str, Value] = {name: _app[column].is_(None) for name, column in _OF_APPLICATION.items()}
    may_have_had_pods = _app.start_ns < basis.pods_from_ns
    unknown |= dict.fromkeys(
        ("kind", "workload", "node", "instance_type", "pool", "node_label"), may_have_had_pods
    )
    unknown |= {each.name: true() for each in DIMENSIONS if each.from_pods}
    own = {"cluster_id": _app.cluster_id, "first_ns": _app.start_ns, "app_serial": _app.serial}
    columns = labelled(
        own
        | {"uid": cast(null(), Text), "last_ns": _app.start_ns}
        | _key_values(basis, values, _names(unknown))
    )
    has_pods = (
        exists().where(table.c.cluster_id == basis.cluster_id, table.c.app_serial == _app.serial)
        for table in (pod_facts, unseen_facts)
    )
    return select(*columns).where(_app.cluster_id == basis.cluster_id, chosen, *(~each for each in has_pods))


def of_pruned_pods(basis: Basis, chosen: ColumnElement[bool]) -> Select[Any]:
    """Of some applications. A dimension that the model has come to name since the prune may be unknown."""
    kept = pruned_keys.c
    values: dict[str, Value] = {name: keys.further_value(kept.further, name) for name in OF_POD}
    values |= {name: kept[name] for name in OF_POD if name in kept} | {"application_id": _app.name}
    unknown: dict[str, Value] = {}
    for name in basis.named:
        dimension = dimension_of(name.partition("=")[0])
        if dimension.column not in (*kept.keys(), "application_id"):
            is_lost = literal(name, Text) != all_(kept.named)
            unknown[dimension.name] = unknown.get(dimension.name, false()) | is_lost
    names = func.array_cat(kept.unknown, _names(unknown)) if unknown else kept.unknown
    own = {name: kept[name] for name in ("cluster_id", "first_ns", "last_ns", "app_serial")}
    keyed = _key_values(basis, values, func.nullif(names, literal_column("'{}'")))
    return select(*labelled(own | {"uid": cast(null(), Text)} | keyed)).where(
        kept.cluster_id == basis.cluster_id,
        _app.cluster_id == basis.cluster_id,
        _app.serial == kept.app_serial,
        chosen,
    )


_OF_APPLICATION = {"partition": "partition_id", "queue": "queue", "namespace": "namespace"}
_TYPED = {name: literal(None, JSONB if name in keys.MAPS else Text) for name in OF_POD}


def _names(tests: Mapping[str, ColumnElement[bool]]) -> Value:
    """An array of the names whose test holds."""
    return func.array_remove(
        array([case((test, cast(literal(name), Text))) for name, test in tests.items()]), null()
    )


def _key_values(basis: Basis, values: dict[str, Value], unknown: Value) -> dict[str, Value]:
    values = values | {"further": keys.further(basis.named, values), "unknown": cast(unknown, ARRAY(Text))}
    return {name: values[name] for small in ("key_id", "detail_id") for name in keys.LOOKUPS[small].values}


def store_pods(connection: Connection, basis: Basis, choice: Choice) -> None:
    connection.execute(_storing_pods(basis, choice.form), choice.parameters)


@built_once
def _storing_pods(basis: Basis, form: Choice) -> Insert:
    return _storing(pod_facts, of_pods(basis, form.of(pods)))


def store_applications(connection: Connection, basis: Basis, serials: Sequence[int] | None) -> None:
    """What stands for the pruned or absent pods of these applications, or of all."""
    for statement in _storing_applications(basis, serials is not None):
        connection.execute(statement, {} if serials is None else {_SERIALS.key: serials})


@built_once
def _storing_applications(basis: Basis, are_listed: bool) -> list[Insert]:
    chosen = _app.serial == any_(_SERIALS) if are_listed else true()
    kinds = (of_pruned_pods, of_bare_applications) if basis.pods_from_ns else (of_bare_applications,)
    return [_storing(unseen_facts, described(basis, chosen)) for described in kinds]


def store_unseen_pods(
    connection: Connection, basis: Basis, observed_ns: int, chosen: ColumnElement[bool]
) -> None:
    connection.execute(_storing(unseen_facts, of_unseen_pods(basis, observed_ns, chosen)))


def _storing(table: Table, described: Select[Any]) -> Insert:
    """Adds the rows of one of the SELECTs above, and those of their keys that are new."""
    source = described.subquery()
    hashed = {small: keys.LOOKUPS[small] for small in _HASHED if small in table.c}
    ids = (keys.digest(source.c[tuple(each.values)]).label(small) for small, each in hashed.items())
    rows = select(source, *ids).cte("keyed")
    statement = insert(table).from_select(table.c.keys(), select(*rows.c[tuple(table.c.keys())]))
    for small, lookup in hashed.items():
        names = lookup.key.table.c.keys()
        distinct = select(*rows.c[tuple(names)]).distinct()
        new = insert(lookup.key.table).from_select(names, distinct).on_conflict_do_nothing()
        statement = statement.add_cte(new.cte(f"new_{small}"))
    return statement
