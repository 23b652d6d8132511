"""Assembles the routes, the pages and the background jobs."""

import importlib.util
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from starlette.middleware.gzip import GZipMiddleware

from history.api import metrics, problems, session
from history.api.guard import Guard, bearer, require_write
from history.api.push import push_router
from history.api.service import Service

#: Entered before the first request and left after the last. It does its work on a thread of its own.
Job = AbstractContextManager[object]


def create_app(service: Service, jobs: Sequence[Job] = ()) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as running:
            for job in jobs:
                running.enter_context(job)
            yield

    app = FastAPI(
        title="YuniKorn History",
        version=version("yunikorn-history"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    app.state.service = service
    problems.install(app)
    app.include_router(metrics.router, dependencies=[Depends(bearer)])
    # A server that only reads keeps the route, so that `require_write` can say why it refuses.
    app.include_router(
        push_router(service.write_engine or service.engine), dependencies=[Depends(require_write)]
    )
    app.include_router(session.router)
    if importlib.util.find_spec("history.web") and hasattr(
        web := importlib.import_module("history.web"), "install"
    ):
        web.install(app)
    app.add_middleware(Guard)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(metrics.Meter, registry=service.registry)
    return app
