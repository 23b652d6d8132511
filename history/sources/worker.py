"""A second process that reads and checks a source's input, while the first logs and folds it.

Files and a scheduler's backlog both come this way. Run as a module, this is that process:
`multiprocessing.Process` would run the caller's main script again.
"""

import fcntl
import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import groupby, islice
from queue import SimpleQueue
from typing import Any, Generic, ParamSpec, TypeVar

import msgspec

from history.errors import HistoryError, UnavailableError
from history.log.facts.json_lines import parse_observation
from history.log.facts.kubernetes import AnyKubernetesFact, KubernetesFact
from history.log.facts.types import DeadLetter, Event, Observation

_Arguments = ParamSpec("_Arguments")
_Item = TypeVar("_Item")

_MESSAGE_FACTS = 1000
_MESSAGE_BYTES = 2**19
#: The worker reads this far ahead: about two batches of the importer's, or one page of a scheduler's.
_MESSAGES_AHEAD = 48
_READY = b"\n"
_states = msgspec.msgpack.Decoder(list[AnyKubernetesFact])


class WorkerEndedError(UnavailableError):
    """The process was killed, or crashed, before its job was done."""


class _Kind(IntEnum):
    EVENTS = 0
    OBSERVATION = 1
    STATES = 2
    OTHER = 3
    ERROR = 4
    END = 5


class Worker(Generic[_Arguments, _Item]):
    """Runs one job once. The process starts now, and ends with `close` or when this one does."""

    def __init__(self, job: Callable[_Arguments, Iterator[_Item]]) -> None:
        """The job is a generator at the top level of its module."""
        command = [sys.executable, "-P", "-m", __name__]
        self._process = process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        self._requests, self._answers = process.stdin, process.stdout
        self._request(job)

    @property
    def is_ready(self) -> bool:
        """Whether it has loaded its job's modules, so that `run` would not wait for that."""
        answers = select.poll()
        answers.register(self._answers, select.POLLIN)
        return bool(answers.poll(0))

    def run(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Iterator[_Item]:
        """Start the job. Iterating raises what the job does, or else `WorkerEndedError`."""
        self._request((arguments, keywords))
        return self._receive()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _request(self, request: object) -> None:
        with suppress(BrokenPipeError):  # the missing answer tells of that
            pickle.dump(request, self._requests)
            self._requests.flush()

    def _receive(self) -> Iterator[Any]:
        self._answers.read(len(_READY))
        while True:
            try:
                kind, body = pickle.load(self._answers)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise WorkerEndedError("the second process ended early") from None
            if kind == _Kind.EVENTS:
                yield from map(Event, *body)
            elif kind == _Kind.OBSERVATION:
                yield parse_observation(body)
            elif kind == _Kind.STATES:
                yield from _states.decode(body)
            elif kind == _Kind.OTHER:
                yield body
            elif kind == _Kind.ERROR:
                raise body
            else:
                return


def _messages(items: Iterator[Any]) -> Iterator[tuple[_Kind, Any, int]]:
    """Each with about its size in bytes. Events and states go in bulk, which is several times quicker."""
    for kind, run in groupby(items, type):
        if kind is Event:
            for events, size in _few_at_a_time(run):
                yield _Kind.EVENTS, list(zip(*map(msgspec.structs.astuple, events), strict=True)), size
        elif issubclass(kind, KubernetesFact):
            while states := list(islice(run, _MESSAGE_FACTS)):
                yield _Kind.STATES, (packed := msgspec.msgpack.encode(states)), len(packed)
        elif kind is Observation:
            yield from ((_Kind.OBSERVATION, item.line, len(item.line)) for item in run)
        else:
            yield from ((_Kind.OTHER, item, len(item.content) if kind is DeadLetter else 0) for item in run)


def _few_at_a_time(run: Iterator[Event]) -> Iterator[tuple[list[Event], int]]:
    events: list[Event] = []
    size = 0
    for event in run:
        events.append(event)
        size += len(event.line)
        if len(events) >= _MESSAGE_FACTS or size >= _MESSAGE_BYTES:
            yield events, size
            events, size = [], 0
    if events:
        yield events, size


def _send(messages: "SimpleQueue[tuple[bytes, int] | None]", room: threading.Semaphore) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # a small pipe is only slower
            fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2 * _MESSAGE_BYTES)
    try:
        for message, weight in iter(messages.get, None):
            sys.stdout.buffer.write(message)
            sys.stdout.buffer.flush()
            room.release(weight)
    finally:
        os._exit(0)  # after any failure too, or the job would wait for room for ever


def _end_with_parent() -> None:
    """Its end closes our input, however it comes, and whatever the job is waiting for."""
    os.read(0, 1)
    os._exit(0)


def _main() -> None:
    # A terminal or a service manager signals both processes. The first ends this one, once it has stopped.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.0005)
    try:
        job = pickle.load(sys.stdin.buffer)
        os.write(1, _READY)
        arguments, keywords = pickle.load(sys.stdin.buffer)
    except (EOFError, BrokenPipeError):  # the first process has gone
        return
    messages: SimpleQueue[tuple[bytes, int] | None] = SimpleQueue()
    room = threading.Semaphore(_MESSAGES_AHEAD)
    sender = threading.Thread(target=_send, args=(messages, room), daemon=True)
    sender.start()
    threading.Thread(target=_end_with_parent, daemon=True).start()

    def put(kind: _Kind, body: Any, size: int = 0) -> None:
        weight = min(_MESSAGES_AHEAD, max(1, size // _MESSAGE_BYTES))
        for _ in range(weight):
            room.acquire()
        # Here the enum is `__main__`'s, which the first process lacks.
        messages.put((pickle.dumps((int(kind), body), pickle.HIGHEST_PROTOCOL), weight))

    try:
        for message in _messages(job(*arguments, **keywords)):
            put(*message)
        put(_Kind.END, None)
    except (HistoryError, OSError) as error:
        put(_Kind.ERROR, error)
    messages.put(None)
    sender.join()


if __name__ == "__main__":
    _main()
