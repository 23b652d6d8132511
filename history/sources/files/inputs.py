"""All that one import is given."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from history.errors import BadInputError, UnavailableError
from history.sources.files.exports import export_at
from history.sources.files.folders import open_files
from history.sources.files.input_file import InputFile, Item
from history.sources.files.time_order import merge
from history.sources.worker import Worker, WorkerEndedError

#: Smaller files are read before a second process would have started.
WORKER_BYTES = 2**20
#: The worker tells its progress this seldom, since each telling cuts a run of events in two.
_PROGRESS_SECONDS = 0.1

#: Called with the bytes read so far, and the size of all files if that is known.
OnProgress = Callable[[int, int | None], None]


class Inputs(NamedTuple):
    items: Iterable[Item] = ()
    files: Sequence[InputFile] = ()
    export: str | None = None  # in place of the others


@contextmanager
def open_inputs(paths: Iterable[Path | str], on_progress: OnProgress | None = None) -> Iterator[Inputs]:
    """Files, recording folders and `-`, or one export. Raises BadInputError as `open_files` does."""
    paths = list(paths)
    if export := next(filter(None, map(export_at, paths)), None):
        if len(paths) > 1:
            raise BadInputError(f"{export} is an export: import it by itself, and the other paths after it")
        yield Inputs(export=export)
        return
    done = 0
    total: int | None = None

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        if on_progress:
            on_progress(done, total)

    files = open_files(map(Path, paths), on_read)
    sizes = [file.size for file in files]
    total = None if None in sizes else sum(filter(None, sizes))
    # A path such as /dev/stdin would name another file in another process.
    if (total or 0) < WORKER_BYTES or any(file.path.absolute().parts[1] in ("dev", "proc") for file in files):
        yield Inputs(merge(files), files)
        return
    with closing(Worker(read_files)) as worker:
        yield Inputs(_without_sizes(worker.run(files), on_read), files)


def read_files(files: Sequence[InputFile]) -> Iterator[Item | int]:
    """The worker's job: what `merge` gives, and between the items, how many more bytes it has read."""
    sizes: list[int] = []
    for file in files:
        file.on_read = sizes.append
    told_at = time.monotonic()
    for item in merge(files):
        if sizes and time.monotonic() - told_at > _PROGRESS_SECONDS:
            yield sum(sizes)
            sizes.clear()
            told_at = time.monotonic()
        yield item
    yield sum(sizes)


def _without_sizes(items: Iterator[Item | int], on_read: Callable[[int], None]) -> Iterator[Item]:
    try:
        for item in items:
            if isinstance(item, int):
                on_read(item)
            else:
                yield item
    except WorkerEndedError:
        raise UnavailableError(
            "the process that reads the files ended early: import them again to go on"
        ) from None
