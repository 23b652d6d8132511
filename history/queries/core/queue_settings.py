"""A queue's settings: which there are, when one is known, and how people say them."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from history.queries.core.units import describe_sizes, exact_figure
from history.wording import counted

#: Each column, with its name in a sentence.
QUEUE_SETTINGS = {
    "max_resource": "maximum",
    "guaranteed_resource": "guarantee",
    "max_running_apps": "application limit",
    "is_leaf": "leaf",
    "is_managed": "from the configuration",
    "status": "status",
    "properties": "properties",
    "user_limits": "user limits",
}


def is_known(version: Mapping[Any, Any], name: str) -> bool:
    """Null means none once a DAO has described the queue. But no DAO has the users' limits."""
    return version.get(name) is not None or (bool(version.get("described")) and name != "user_limits")


def describe_user_limits(
    limits: Sequence[Mapping[str, Any]], figure: Callable[[Decimal], str] = exact_figure
) -> str:
    """Such as `user erin: 6 cores, 2 applications; any user: 4 cores`."""
    return "; ".join(f"{_holder(each)}: {_bounds(each, figure)}" for each in limits)


def _holder(limit: Mapping[str, Any]) -> str:
    kind, name = limit["kind"], limit["name"]
    return f"another {kind}" if name is None else f"any {kind}" if name == "*" else f"{kind} {name}"


def _bounds(limit: Mapping[str, Any], figure: Callable[[Decimal], str]) -> str:
    count = limit["max_running_apps"]
    applications = counted(count, "application") if count else ""
    sizes = describe_sizes(limit["max_resource"] or {}, figure)
    return ", ".join(filter(None, (sizes, applications))) or "no limit"
