"""An export that `prune` can rely on: every row that the database has is read back and compared."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import pyarrow as pa
from sqlalchemy import Engine

from history.errors import RefusedError
from history.lake import parquet
from history.lake.billing import export_billing
from history.lake.bills import export_bills
from history.lake.export import ClusterExport, snapshot
from history.lake.export_files import ExportFiles, File, Series
from history.lake.parquet import DamagedError
from history.storage import Storage
from history.wording import counted

_CHUNK_BYTES = 8 * 2**20


def archive(engine: Engine, cluster: str, destination: str) -> None:
    """Raises on any difference. The next export then writes the files at fault again."""
    storage = Storage(destination)
    with snapshot(engine) as connection:
        export = ClusterExport(connection, storage, cluster)
        export.write(compare_all=True)
        export_billing(connection, storage)
        export_bills(connection, storage)
        faults = [fault for series in export.series for fault in _faults(export.exported, series)]
        export.exported.save()
        if not export.log.reads_back():
            faults.append("The manifest of its log is not the one that was written.")
    if faults:
        more = (
            f" {counted(len(faults) - 1, 'more file is', 'more files are')} at fault." if faults[1:] else ""
        )
        raise RefusedError(f"The archive of cluster {cluster!r} does not read back. {faults[0]}{more}")


def _faults(exported: ExportFiles, series: Series) -> Iterator[str]:
    """A file whose bytes are those of an earlier comparison needs no other."""
    storage, written = exported.storage, exported.state.files
    sums = {file: _sha256(storage, file.path) for file in series.files.values() if file.fingerprint.rows}

    def is_unchecked(file: File) -> bool:
        return file in sums and (sums[file] is None or sums[file] != written[file.path].checked)

    for _, file, expected in series.read(is_unchecked):
        try:
            _compare(storage, file, written[file.path].pruned_rows, expected)
            written[file.path].checked = sums[file]
        except DamagedError as error:
            del written[file.path]
            yield str(error)
            for _ in expected:  # the next part follows on the same cursor
                pass


def _sha256(storage: Storage, path: str) -> str | None:
    digest = sha256()
    try:
        with storage.open(path) as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    except FileNotFoundError:
        return None
    return digest.hexdigest()


def _compare(storage: Storage, file: File, pruned_rows: int, expected: Iterable[pa.Table]) -> None:
    """The database's rows are the file's last. Only pruned ones may come before them."""
    differs = DamagedError(f"{storage.describe(file.path)} differs from the database.")
    to_skip = parquet.count(storage, file.path) - file.fingerprint.rows
    if to_skip != pruned_rows:
        raise differs
    stored = parquet.read(storage, file.path)
    held = None
    for piece in expected:
        while len(piece):
            while held is None or not len(held):
                held = next(stored, None)
                if held is None:
                    raise differs
                held, to_skip = held.slice(min(to_skip, len(held))), max(0, to_skip - len(held))
            length = min(len(piece), len(held))
            if not piece.slice(0, length).equals(held.slice(0, length)):
                raise differs
            piece, held = piece.slice(length), held.slice(length)
