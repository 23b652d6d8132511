"""From the bytes of a file to what they hold: decompressed, and text as UTF-8."""

import codecs
import gzip
import io
import itertools
import json
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import zstandard

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHUNK_BYTES = 2**20

_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ\x00"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or a skippable one
# zstandard cannot limit one call's output, so its input comes in pieces that give 32 MB at worst.
_ZSTD_INPUT_BYTES = 1024


class ChunkReader(io.RawIOBase):
    """Chunks as a file, for the libraries that want one."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        target = memoryview(buffer)
        size = min(len(target), len(self._rest))
        target[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


class Content:
    """The decompressed bytes. If they end early, `damage` says why."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self.damage: str | None = None

    def __iter__(self) -> Iterator[bytes]:
        head, chunks = peek(self._chunks, len(_XZ))
        try:
            if head.startswith((_GZIP, _XZ)):
                packed = io.BufferedReader(ChunkReader(chunks))
                with gzip.open(packed) if head.startswith(_GZIP) else lzma.open(packed) as file:
                    yield from read_chunks(file)
            else:
                yield from _unpack_zstd(chunks) if _ZSTD.match(head) else chunks
        except EOFError:
            self.damage = "cut off: the compressed data ends early"
        except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
            self.damage = f"the compressed data is damaged, and the rest cannot be read: {error}"


def read_chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    # `read` would throw away what it has when it meets damage.
    while chunk := file.read1(CHUNK_BYTES):
        yield chunk


def peek(chunks: Iterable[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes, if there are so many, and the chunks from their start."""
    rest = iter(chunks)
    head = b""
    while len(head) < size and (chunk := next(rest, None)) is not None:
        head += chunk
    return head, itertools.chain([head], rest)


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Text in any of JSON's encodings as UTF-8 with no byte order mark. UTF-8 itself is not touched."""
    rest = iter(chunks)
    head, _ = peek(rest, 4)
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8") or head.startswith(b"\0\0\0\0"):
        return itertools.chain([head.removeprefix(codecs.BOM_UTF8)], rest)
    return map(str.encode, codecs.iterdecode(itertools.chain([head], rest), encoding, "replace"))


def _unpack_zstd(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """zstandard's own file reader takes a cut-off frame for a complete one."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame = decompressor.decompressobj()
    for chunk in chunks:
        for start in range(0, len(chunk), _ZSTD_INPUT_BYTES):
            packed = chunk[start : start + _ZSTD_INPUT_BYTES]
            while packed:
                if frame.eof:
                    frame = decompressor.decompressobj()
                if unpacked := frame.decompress(packed):
                    yield unpacked
                packed = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError
