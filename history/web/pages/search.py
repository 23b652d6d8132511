"""From a name or a ULID to its page."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from history.errors import NotFoundError
from history.queries.base import Row, Window
from history.queries.identity import AmbiguousError, find
from history.times import from_datetime
from history.web.cells import Cell
from history.web.objects import place
from history.web.rendering import page
from history.web.tables import Column, table
from history.web.view import EVERY_CLUSTER, View, Viewed

router = APIRouter()


@router.get("/find")
def search_page(view: Viewed) -> Response:
    """A whole name leads to its object, or to a choice. Anything else searches the applications."""
    text, kind = view.get("q"), view.get("kind")
    named = view.get("cluster") not in (None, EVERY_CLUSTER)
    found = _candidates(view, text, view.cluster.name) if text and named else []
    if text and not found:
        found = _candidates(view, text, None)
    if not found:
        if kind:
            raise NotFoundError(f"no {kind} has the id or name {text or ''!r}")
        return RedirectResponse(view.link("/applications", search=text, **{"from": None, "to": None}))
    window = Window.of(view.from_ns, view.to_ns)
    likely = [row for row in found if _lived_in(row, window)] or found
    if len(likely) == 1:
        row = likely[0]
        if row["kind"] == "partition" or not _lived_in(row, window):
            return RedirectResponse(place(view, row))
        return RedirectResponse(view.link_to(row["kind"], row["id"], cluster=row["cluster"]))
    view.move_to(next(each for each in view.clusters if each.name == found[-1]["cluster"]))
    rows = [row | {"name": Cell(row["name"], href=place(view, row))} for row in reversed(found)]
    columns: list[Column] = [
        "name",
        "kind",
        "cluster",
        "partition",
        ("started_at", "Began"),
        "ended_at",
        "id",
    ]
    twins = {"lives": view.twin(f"lives/{text}", kind=kind, cluster=view.scope if named else None)}
    return page("choice.html", view, twins, text=text, choices=table(view, rows, columns))


def _candidates(view: View, text: str, cluster: str | None) -> list[Row]:
    narrowed = {"kind": view.get("kind"), "partition": view.get("partition"), "at_ns": view.at_ns}
    try:
        return [view.ask(find, id=text, cluster=cluster, **narrowed).row()]
    except AmbiguousError as error:
        return error.candidates.rows
    except NotFoundError:
        return []


def _lived_in(row: Row, window: Window) -> bool:
    ended_before = row["ended_at"] and from_datetime(row["ended_at"]) < window.start_ns
    return from_datetime(row["started_at"]) < window.end_ns and not ended_before
