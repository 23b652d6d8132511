"""How a pod ended, as the reports count it."""

from typing import Any

from sqlalchemy import Integer, Select, and_, cast, func, or_, true

from history.db import holdings
from history.db.schema import kubernetes_pods, pod_templates, pods

_OOM = "OOMKilled"
_told, _pod = kubernetes_pods.c, pods.c

#: Picks one row of each pod that Kubernetes told of.
IS_TOLD_LAST = and_(_told.uid.is_not(None), ~_pod.superseded)
IS_OOM_KILLED = or_(_told.reason == _OOM, _told.restart_reason == _OOM)
#: Rows of `of_pods` that agree in these can be summed.
ALIKE = ("phase", "exit_reason", "exit_code", "end_reason", "estimated", "resource_map_id")


def of_pods() -> Select[Any]:
    """`holdings.described`, with each row's outcome. Placeholders do no work, and are left out."""
    return holdings.described(
        *holdings.labelled(holdings.OUTCOME),
        *_pod["end_ns", "end_reason"],
        cast(~_pod.superseded, Integer).label("pods"),
        func.greatest(_pod.until_ns - _pod.from_ns, 0).label("held_ns"),
    ).where(_pod.kind == "pod", pod_templates.c.placeholder.is_not(true()))
