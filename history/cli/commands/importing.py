"""`import`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from history.cli.interpreter import tune_for_bulk
from history.cli.options.common import DEFAULT_CLUSTER, Database, DataDir, OutputFormat, WriteCluster, connect
from history.cli.output import Format, note, print_rows, printable
from history.wording import counted

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from history.ingest.importer import Summary
    from history.sources.files.inputs import OnProgress

_NOTED = 20

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...",
        help="Event files, state dumps, kubectl's output, recordings, an export, or - for standard input.",
        show_default=False,
    ),
]


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    paths: Paths,
    cluster: WriteCluster = DEFAULT_CLUSTER,
    format: OutputFormat = Format.TABLE,
    database: Database = None,
    data_dir: DataDir = None,
) -> None:
    """Store history from files. What is stored already is skipped."""
    tune_for_bulk()
    from history.sources.files.inputs import open_inputs

    with _progress_bar() as on_progress, open_inputs(paths, on_progress) as inputs:
        from history.ingest.importer import import_inputs  # slow to load, so reading starts first

        engine = connect(database, data_dir)
        try:
            if inputs.export:
                summary = _restore(engine, inputs.export, cluster)
            else:
                summary = import_inputs(engine, cluster, inputs, paths)
        finally:
            engine.dispose()
    _note_problems(summary)
    if format == Format.TABLE:
        print(_describe(summary))
    else:
        row = vars(summary) | {"problems": [problem._asdict() for problem in summary.problems]}
        print_rows(list(row), [row], format)


def _restore(engine: "Engine", export: str, cluster: str) -> "Summary":
    """Without --cluster, an export's clusters keep their own names."""
    from history.ingest.importer import Summary
    from history.lake.restore import restore_export

    restored = restore_export(engine, export, None if cluster == DEFAULT_CLUSTER else cluster, note)
    return Summary(
        ", ".join(each.cluster for each in restored),
        files=sum(each.files for each in restored),
        new_events=sum(each.events for each in restored if not each.was_there),
        already_stored=sum(each.events for each in restored if each.was_there),
    )


@contextmanager
def _progress_bar() -> Iterator["OnProgress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Importing", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _note_problems(summary: "Summary") -> None:
    for source, line, reason in summary.problems[:_NOTED]:
        note(printable(f"dead letter: {source}{'' if line is None else f':{line}'}: {reason}"))
    if summary.dead_letters > _NOTED:
        note(f"and {summary.dead_letters - _NOTED:,} more dead letters; `status` lists them")
    for value, count in list(summary.unknowns.items())[:_NOTED]:
        note(printable(f"unknown, but stored: {value} ({counted(count, 'time')})"))
    if len(summary.unknowns) > _NOTED:
        note(f"and {len(summary.unknowns) - _NOTED:,} more unknown values; `status` lists them")
    if summary.held_times:
        note(
            f"warning: {counted(summary.held_times, 'timestamp')} that neighbours contradict, held to them; "
            "`status --show held-times` lists them"
        )
    if summary.clock_steps:
        note("warning: the scheduler's clock stepped, so the pods that ran through that are estimated")
    if summary.pruned_before:
        note(
            f"warning: left out {counted(summary.left_out, 'event')} or dumps from before "
            f"{summary.pruned_before:%Y-%m-%d %H:%M} UTC, up to which the cluster was pruned"
        )
    if summary.pods_pruned_before:
        note(
            f"warning: left out {counted(summary.left_out_states, 'Kubernetes state')} of pods from before "
            f"{summary.pods_pruned_before:%Y-%m-%d %H:%M} UTC, up to which they were pruned"
        )
    if summary.behind:
        note(
            "warning: it is logged, but another process is folding the cluster; `status` shows how far it is"
        )


def _describe(summary: "Summary") -> str:
    parts = [
        counted(summary.new_events, "new event"),
        f"{summary.already_stored:,} already stored",
        counted(summary.dumps, "new state dump"),
        *([counted(summary.listed_nodes, "listed node")] if summary.listed_nodes else []),
        *([counted(summary.kubernetes_states, "Kubernetes state")] if summary.kubernetes_states else []),
        *(
            [f"{counted(summary.repeated_states, 'Kubernetes state')} already stored"]
            * bool(summary.repeated_states)
        ),
        counted(summary.dead_letters, "dead letter"),
    ]
    text = f"Imported {counted(summary.files, 'file')} into cluster {printable(summary.cluster)}: "
    text += ", ".join(parts) + "."
    return text + (
        "\nSome of it came late, so what came after it was folded again." if summary.refolded else ""
    )
