"""Maps of resources. A cluster has few distinct ones, so each is made once and shared."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from history.log.facts.text import digest


class ResourceMap(msgspec.Struct, frozen=True, gc=False):
    id: int | None  # None for the empty map
    resources: dict[str, int]
    amounts: dict[str, int]  # less the zeros, which some releases send and others leave out

    def __reduce__(self) -> tuple[Any, ...]:
        """One that comes from another process is shared too."""
        return resource_map_of, (self.resources,)


def resource_map_of(resources: Mapping[str, int] | None) -> ResourceMap:
    return _resource_map(tuple(resources.items()) if resources else ())


@lru_cache(maxsize=16384)
def _resource_map(items: tuple[tuple[str, int], ...]) -> ResourceMap:
    resources = dict(sorted(items))
    amounts = {name: amount for name, amount in resources.items() if amount}
    return ResourceMap(digest(resources) if resources else None, resources, amounts)


NO_RESOURCES = resource_map_of(None)
