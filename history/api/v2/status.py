"""What is stored, and how far it can be trusted."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from history.api.answers import HEAVY_ROWS, answer
from history.api.parameters import Question
from history.api.v2 import rows
from history.api.v2.rows import answering
from history.queries import status as queries
from history.queries.base import Gap

router = APIRouter(prefix="/api/v2/status", tags=["operate"])

Asked = Annotated[Question, Query()]


class DeadLetters(Question):
    limit: int = Field(HEAVY_ROWS, ge=1, le=HEAVY_ROWS, description="How many of the latest.")


@router.get("", **answering(rows.Status))
def status(request: Request, question: Asked) -> Response:
    """A row for each cluster: its span, counts, lag and flaws."""
    return answer(request, question, queries.status)


@router.get("/gaps", **answering(Gap))
def gaps(request: Request, question: Asked) -> Response:
    """Every span that was not observed."""
    return answer(request, question, queries.gaps)


@router.get("/dead-letters", **answering(rows.DeadLetter))
def dead_letters(request: Request, question: Annotated[DeadLetters, Query()]) -> Response:
    """Excerpts of the latest input that could not be read."""
    return answer(request, question, queries.dead_letters)


@router.get("/revisions", **answering(rows.Revision))
def revisions(request: Request, question: Asked) -> Response:
    """Each time that late facts changed the totals of a past day."""
    return answer(request, question, queries.revisions)


@router.get("/unknowns", **answering(rows.Unknown))
def unknowns(request: Request, question: Asked) -> Response:
    """The enum values and keys that this release stored without knowing them."""
    return answer(request, question, queries.unknowns)
