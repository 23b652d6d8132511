"""Reading the log back, a few blocks at a time."""

import heapq
from collections.abc import Generator, Iterable, Iterator

from sqlalchemy import ColumnElement, Connection, select, tuple_

from history.db.schema import blocks
from history.log.blocks import MAX_FACTS, Block, Entry

_PAGE_BLOCKS = 32


def read_blocks(
    connection: Connection, cluster_id: int, *conditions: ColumnElement[bool], in_fold_order: bool = False
) -> Iterator[Block]:
    """Blocks by their first position, or by their first place in the fold's order.

    The writer merges small blocks, so read within one REPEATABLE READ transaction.
    """
    mine = blocks.c.cluster_id == cluster_id
    order = [blocks.c.first_order_ns] if in_fold_order else []
    key = (blocks.c.first_position, blocks.c.last_order_ns)
    listing = select(*key).where(mine, *conditions).order_by(*order, blocks.c.first_position)
    with connection.execute(listing, execution_options={"yield_per": _PAGE_BLOCKS}) as keys:
        for page in keys.partitions():
            ends = [row.last_order_ns for row in page]
            found = connection.execute(
                select(*(blocks.c[name] for name in Block._fields))
                .where(mine, blocks.c.last_order_ns.between(min(ends), max(ends)))
                .where(tuple_(*key).in_([tuple(row) for row in page]))
                .order_by(*order, blocks.c.first_position)
            )
            yield from map(Block._make, found)


def read_arrivals(
    connection: Connection, cluster_id: int, first_position: int = 0, last_position: int | None = None
) -> Iterator[Entry]:
    """The entries in this range of positions, both ends included, as they arrived."""
    conditions = [
        blocks.c.first_position > first_position - MAX_FACTS,
        blocks.c.first_position + blocks.c.fact_count > first_position,
    ]
    if last_position is not None:
        conditions.append(blocks.c.first_position <= last_position)
    for block in read_blocks(connection, cluster_id, *conditions):
        for entry in block.entries():
            if entry.position >= first_position and (
                last_position is None or entry.position <= last_position
            ):
                yield entry


def read_positions(connection: Connection, cluster_id: int, positions: Iterable[int]) -> dict[int, Entry]:
    """The entries at these positions, unpacking only the blocks that hold them."""
    wanted = set(positions)
    found: dict[int, Entry] = {}
    read_until = -1
    for position in sorted(wanted):
        if position < read_until:
            continue
        holds_it = (
            blocks.c.first_position.between(position - MAX_FACTS + 1, position),
            blocks.c.first_position + blocks.c.fact_count > position,
        )
        query = select(*(blocks.c[name] for name in Block._fields))
        for row in connection.execute(query.where(blocks.c.cluster_id == cluster_id, *holds_it)):
            block = Block._make(row)
            found.update((entry.position, entry) for entry in block.entries() if entry.position in wanted)
            read_until = block.first_position + block.fact_count
    return found


def read_in_fold_order(
    connection: Connection, cluster_id: int, from_ns: int = 0
) -> Generator[Entry, None, None]:
    """The entries whose place in the fold's order is at or after `from_ns`, in that order."""
    waiting: list[Entry] = []
    for block in read_blocks(connection, cluster_id, blocks.c.last_order_ns >= from_ns, in_fold_order=True):
        start = (block.first_order_ns, block.first_position)
        ready = 0
        while ready < len(waiting) and waiting[ready][:2] < start:
            ready += 1
        yield from waiting[:ready]
        entries = [entry for entry in block.entries() if entry.order_ns >= from_ns]
        waiting = list(heapq.merge(waiting[ready:], entries)) if ready < len(waiting) else entries
    yield from waiting
