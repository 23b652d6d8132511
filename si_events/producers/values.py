"""Checks of what callers pass in, made before anything changes, and arithmetic on resources."""

from collections.abc import Mapping
from typing import Any

from si_events.daos import Amounts

_INT64_LIMIT = 2**63
NO_PRIORITY = -(2**31)


def checked_amounts(resource: Mapping[str, int] | None) -> Amounts:
    for name, value in (resource or {}).items():
        check_text(name)
        if type(value) is not int or not 0 <= value < _INT64_LIMIT:
            raise ValueError(
                f"resource {name!r} must be a whole number from 0 to 2**63 - 1, not {value!r} "
                "(vcore is in thousandths of a core, and memory in bytes)"
            )
    return dict(sorted(resource.items())) if resource else {}


def checked_tags(tags: Mapping[str, str] | None) -> dict[str, str]:
    if not tags:
        return {}
    check_text(*tags, *tags.values())
    return dict(tags)


def check_text(*texts: str) -> None:
    try:
        "".join(texts).encode()
    except (TypeError, UnicodeEncodeError) as error:
        raise ValueError(f"expected valid text in {texts!r}: {error}") from error


def check_name(kind: str, name: str) -> None:
    check_text(name)
    if not name:
        raise ValueError(f"the {kind} cannot be empty")


def add(total: Amounts, amounts: Amounts, sign: int = 1) -> None:
    for name, value in amounts.items():
        total[name] = total.get(name, 0) + sign * value


def nonzero(amounts: Amounts) -> Amounts:
    return {name: value for name, value in sorted(amounts.items()) if value}


def remaining(limit: Amounts, *used: Amounts) -> Amounts:
    return {name: value - sum(part.get(name, 0) for part in used) for name, value in sorted(limit.items())}


def percent(used: Amounts, limit: Amounts) -> Amounts:
    return {name: 100 * value // limit[name] for name, value in nonzero(used).items() if limit.get(name)}


def go_text(amounts: Amounts) -> str:
    """A resource as it appears in the scheduler's messages."""
    return f"map[{' '.join(f'{name}:{value}' for name, value in sorted(amounts.items()))}]"


def dao_of(**fields: Any) -> Any:
    """A DAO without the keys that are None or an empty collection."""
    return {key: value for key, value in fields.items() if value or value in (False, "")}
