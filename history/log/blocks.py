"""The log's stored form: runs of facts, compressed together because snapshots repeat each other.

`lines` is the facts as NDJSON. `marks` is MessagePack of their kinds, a byte each, and of the steps
from one's place in the fold's order to the next. Both are zstd frames.
"""

import itertools
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec
import zstandard

from history.log.facts import Event, Fact, Heartbeat, NodeList, Observation, Overlap, Resume, ShownIds
from history.log.parsing import parse_event, parse_observation

# Reading one snapshot means unpacking its block, so blocks stay small.
MAX_FACTS = 2000
MAX_BYTES = 4 * 2**20

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, window_log=22, write_checksum=1)
_markers = msgspec.json.Decoder(Resume | Overlap | Heartbeat | NodeList | ShownIds)


class Kind(IntEnum):
    EVENT = 0
    OBSERVATION = 1
    MARKER = 2


class Entry(NamedTuple):
    """A logged fact. Entries sort into the fold's order."""

    order_ns: int
    position: int
    kind: int
    line: bytes

    def fact(self) -> Fact:
        if self.kind == Kind.EVENT:
            return parse_event(self.line)
        if self.kind == Kind.OBSERVATION:
            return parse_observation(self.line)
        marker: Fact = _markers.decode(self.line)
        return marker


class Block(NamedTuple):
    first_position: int
    first_order_ns: int
    last_order_ns: int
    fact_count: int
    marks: bytes
    lines: bytes

    def event_count(self) -> int:
        kinds: bytes = msgspec.msgpack.decode(zstandard.decompress(self.marks))[0]
        return kinds.count(Kind.EVENT)

    def entries(self) -> list[Entry]:
        unpack = zstandard.ZstdDecompressor().decompress
        kinds, steps = msgspec.msgpack.decode(unpack(self.marks))
        orders = itertools.accumulate(steps)
        positions = range(self.first_position, self.first_position + self.fact_count)
        lines = unpack(self.lines).split(b"\n")
        return list(map(Entry._make, zip(orders, positions, kinds, lines, strict=True)))


def entry_of(fact: Fact, order_ns: int, position: int) -> Entry:
    if isinstance(fact, Event):
        return Entry(order_ns, position, Kind.EVENT, fact.line)
    if isinstance(fact, Observation):
        return Entry(order_ns, position, Kind.OBSERVATION, fact.line)
    return Entry(order_ns, position, Kind.MARKER, msgspec.json.encode(fact))


def pack(entries: Sequence[Entry]) -> Iterator[Block]:
    """Compress entries into blocks, each of consecutive positions and in the fold's order."""
    compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
    start = size = 0
    for index, entry in enumerate(entries):
        if index > start:
            previous = entries[index - 1]
            follows = entry.position == previous.position + 1 and entry.order_ns >= previous.order_ns
            if not follows or size >= MAX_BYTES or index - start >= MAX_FACTS:
                yield _block(entries[start:index], compressor)
                start, size = index, 0
        size += len(entry.line)
    if entries:
        yield _block(entries[start:], compressor)


def _block(entries: Sequence[Entry], compressor: zstandard.ZstdCompressor) -> Block:
    orders, positions, kinds, lines = zip(*entries, strict=True)
    steps = [later - earlier for earlier, later in itertools.pairwise((0, *orders))]
    marks = compressor.compress(msgspec.msgpack.encode((bytes(kinds), steps)))
    return Block(
        positions[0], orders[0], orders[-1], len(entries), marks, compressor.compress(b"\n".join(lines))
    )
