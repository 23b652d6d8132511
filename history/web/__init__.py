"""The pages. They ask the same questions as the API, whose access rules cover them."""

from fastapi import FastAPI

from history.web import assets

__all__ = ["install"]


def install(app: FastAPI) -> None:
    app.include_router(assets.router, include_in_schema=False)
