"""Signing a browser in with a token, and out again."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from history.api.access import COOKIE, SESSION_SECONDS, ForbiddenError, UnauthorizedError
from history.api.service import Served
from history.errors import BadInputError

router = APIRouter(include_in_schema=False)

_MAX_FORM_BYTES = 64 * 1024
# Browsers read `//name` and `/\name` as another site, and drop tabs and line breaks before they do.
_LOCAL_ADDRESS = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


@router.post("/sign-in")
async def sign_in(request: Request, service: Served) -> Response:
    """Takes a form with `token`, and `next` for the page to go on to."""
    _refuse_other_sites(request)
    form = await _read_form(request)
    wanted = form.get("next", "")
    request.state.next = wanted if _LOCAL_ADDRESS.fullmatch(wanted) else "/"
    response = RedirectResponse(request.state.next, status_code=303)
    if service.access.authenticates:
        session = service.access.session(form.get("token", "").strip())
        if session is None:
            raise UnauthorizedError("the token is not one of this server's")
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        response.set_cookie(COOKIE, session, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    _refuse_other_sites(request)
    response = RedirectResponse("/", status_code=303)
    response.delete_cookie(COOKIE, httponly=True)
    return response


def _refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise ForbiddenError("another site cannot sign you in or out")


async def _read_form(request: Request) -> dict[str, str]:
    """Anybody may send this, so it is bounded, and no file of it goes to disk."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise BadInputError("the form is too large to be a token")
    return dict(parse_qsl(body.decode(errors="replace")))
