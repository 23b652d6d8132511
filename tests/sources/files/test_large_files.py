"""Reading in a second process gives what reading in this one gives, and leaves nothing behind."""

import subprocess
from contextlib import closing

import pytest

from history.errors import UnavailableError
from history.sources.files.folders import open_files
from history.sources.files.inputs import WORKER_BYTES, open_inputs, read_files
from history.sources.files.time_order import merge
from history.sources.worker import Worker
from tests.sources.files.layouts import ndjson, recorded
from tests.support.cli import PROGRAM, RECORDINGS, start_cli
from tests.support.tables import rows
from tests.support.workers import has_ended, workers_of

ODD = [
    b"not json",
    b'{"type":2,"objectID":"a\\u0000\\ud800","timestampNano":5,"eventChangeDetail":999,"new":1}',
    b'{"type":2,"objectID":"a","timestampNano":6,"state":"{broken"}',
    b'{"kind":"Node","metadata":{"name":"n1","labels":{}}}',
]


@pytest.fixture
def large(tmp_path):
    """More than the reader may hold."""
    header, *events = recorded("fork-story")
    path = tmp_path / "large"
    path.write_bytes(ndjson([header, *(event for event in events for _ in range(12))]))
    assert path.stat().st_size > 40 * WORKER_BYTES
    return path


def test_every_kind_of_item_arrives_whole_and_in_order(tmp_path, monkeypatch):
    (tmp_path / "odd").write_bytes(ndjson(ODD))
    paths = [RECORDINGS / "fork-story", RECORDINGS / "k8s-story", tmp_path / "odd"]
    sources, progress = open_files(paths), []
    monkeypatch.setattr("history.sources.files.inputs.WORKER_BYTES", 0)
    with open_inputs(paths, lambda *told: progress.append(told)) as inputs:
        assert workers_of()
        assert list(inputs.items) == list(merge(sources))
    assert progress[-1] == (sum(source.size for source in sources),) * 2


def test_a_file_that_has_gone_is_named(tmp_path):
    (tmp_path / "gone").write_bytes(ndjson(ODD))
    sources = open_files([tmp_path / "gone"])
    (tmp_path / "gone").unlink()
    with pytest.raises(FileNotFoundError, match="gone"), closing(Worker(read_files)) as worker:
        list(worker.run(sources))


def test_a_killed_reader_is_not_taken_for_the_end_of_the_file(large):
    with open_inputs([large]) as inputs, pytest.raises(UnavailableError, match="import them again"):
        next(inputs.items)
        [reader] = workers_of()
        reader.kill()
        list(inputs.items)


def test_a_killed_import_leaves_no_reader(large, database_url, wait_for):
    with start_cli("import", large, "--database", database_url) as process:
        [reader] = wait_for(lambda: workers_of(process.pid))
        process.kill()
        wait_for(lambda: has_ended(reader))


def test_a_large_file_on_standard_input_by_its_device_name(tmp_path, database_url, engine):
    (tmp_path / "stream").write_bytes(ndjson(recorded("fork-story")))
    with (tmp_path / "stream").open("rb") as file:
        subprocess.run([PROGRAM, "import", "/dev/stdin", "--database", database_url], stdin=file, check=True)
    assert rows(engine, "SELECT count(*) FROM history.events") == [(len(recorded("fork-story")) - 1,)]
