"""The records of JSON text in any layout."""

import json
from collections.abc import Iterable, Iterator

from history.log.facts import MAX_RECORD_BYTES, DeadLetter
from history.log.parsing import parse_event
from history.log.text import load_leniently
from history.sources.files.records import EVENT_START, Header, Record, read_record
from history.sources.json_stream import JsonSplitter, Kind, Piece, is_json, one_line

# A line that grows beyond this may be a whole page, so it goes to the splitter as it comes.
_HELD_LINE_BYTES = 4 * 2**20
# How much of a page is held back in the hope that its InstanceUUID follows its records.
_HELD_PAGE_BYTES = 32 * 2**20

Read = Iterator[Record | DeadLetter]


def read_json(source: str, chunks: Iterable[bytes], max_bytes: int = MAX_RECORD_BYTES) -> Read:
    """Whole lines are taken as they are, which is quick. All else goes through the splitter."""
    splitter = JsonSplitter(max_bytes)
    pieces = _Pieces(source)
    held = b""
    for chunk in _with_last_line_break(chunks):
        text = held + chunk
        start = 0
        while (end := text.find(b"\n", start)) >= 0:
            if not splitter.idle:
                # No record can start on an indented line, unless as part of what is open.
                while text.startswith(b" ", end + 1) and (further := text.find(b"\n", end + 1)) >= 0:
                    end = further
                yield from pieces.read(splitter.feed(text[start : end + 1]))
                start = end + 1
                continue
            line = text[start : end - 1 if end > start and text[end - 1] == 13 else end]
            start = end + 1
            if line.startswith(EVENT_START) and len(line) <= max_bytes:
                try:
                    event = parse_event(line)
                except ValueError:
                    pass
                else:
                    yield event
                    if event.state_error:
                        yield DeadLetter(source, splitter.line, event.state_error, line)
                    splitter.line += 1
                    continue
            if len(line) <= max_bytes and _is_one_record(line):
                yield from read_record(source, splitter.line, line)
                splitter.line += 1
            else:
                yield from pieces.read(splitter.feed(line + b"\n"))
        held = text[start:]
        if len(held) > _HELD_LINE_BYTES:
            yield from pieces.read(splitter.feed(held))
            held = b""
    yield from pieces.read(splitter.finish())
    yield from pieces.release()


def _with_last_line_break(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from chunks
    yield b"\n"


def _is_one_record(line: bytes) -> bool:
    return line.lstrip().startswith(b"{") and b'"EventRecords"' not in line and is_json(line)


class _Pieces:
    """Turns the splitter's pieces into records."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._held: list[Piece] | None = None  # the records of a page whose instance is not known yet
        self._held_bytes = 0

    def read(self, pieces: list[Piece]) -> Read:
        for piece in pieces:
            if piece.kind is Kind.PAGE:
                yield from self.release()
                if header := self._header(piece):
                    yield header
                else:
                    self._held, self._held_bytes = [], 0
            elif piece.kind is Kind.PAGE_END:
                if self._held and (header := self._header(piece)):
                    yield header
                yield from self.release()
            elif self._held is None:
                yield from self._records(piece)
            else:
                self._held.append(piece)
                self._held_bytes += len(piece.data)
                if self._held_bytes > _HELD_PAGE_BYTES:
                    yield from self.release()

    def release(self) -> Read:
        held, self._held = self._held or [], None
        for piece in held:
            yield from self._records(piece)

    def _header(self, piece: Piece) -> Header | None:
        record = read_record(self._source, piece.line, piece.data)[0]
        return record if isinstance(record, Header) else None

    def _records(self, piece: Piece) -> Iterable[Record | DeadLetter]:
        if piece.kind is Kind.BROKEN:
            return [DeadLetter(self._source, piece.line, piece.problem, piece.data)]
        as_it_is = piece.kind is Kind.VALUE and b"\n" not in piece.data and b"\r" not in piece.data
        records = read_record(self._source, piece.line, piece.data if as_it_is else one_line(piece.data))
        if isinstance(letter := records[0], DeadLetter) and not as_it_is:
            _place_syntax_error(letter, piece)
        return records


def _place_syntax_error(letter: DeadLetter, piece: Piece) -> None:
    """Name the line of the file, not a column of the one line that the record was put on."""
    try:
        load_leniently(piece.data)
    except json.JSONDecodeError as error:
        letter.line, letter.reason = piece.line + error.lineno - 1, f"not JSON: {error.msg}"
    except ValueError:
        pass
