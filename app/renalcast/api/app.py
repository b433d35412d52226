"""The app factory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from renalcast.api.cds import routes as cds_hooks
from renalcast.api.cds.cors import EhrCors
from renalcast.api.middleware import VisitMiddleware
from renalcast.api.monitoring import routes as monitoring
from renalcast.api.openapi import complete_openapi
from renalcast.api.problems import problem_response
from renalcast.api.routes import batch, fhir, forecasts, links, page, records, status
from renalcast.api.service import Service
from renalcast.api.settings import Settings
from renalcast.errors import RenalcastError

_DESCRIPTION = """\
Post a patient's history and the plans to compare, such as stopping or continuing dialysis, and
get the course of creatinine under each, with bands. **Research use only.**

Open `POST /v1/forecasts` and press Execute to run the example.
"""


def create_app(settings: Settings) -> FastAPI:
    """Opens the database and loads the models, so a fault in either is raised here."""
    app = FastAPIOffline(
        title="renalcast",
        version=version("renalcast"),
        description=_DESCRIPTION,
        lifespan=_lifespan,
        redoc_url=None,
        # The badge would send the document's address to an outside validator.
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        # Spans would carry URLs and error messages, and so patients' ids.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = Service(settings)
    for error in (RenalcastError, RequestValidationError, HTTPException):
        app.add_exception_handler(error, problem_response)

    app.include_router(forecasts.router)
    app.include_router(batch.router)
    app.include_router(fhir.router)
    app.include_router(cds_hooks.router)
    app.include_router(records.router)
    app.include_router(monitoring.router)
    app.include_router(status.router)
    app.include_router(page.router)
    app.include_router(links.router)
    app.mount("/static", page.static_files)

    if settings.cors_origins:
        app.add_middleware(EhrCors, origins=settings.cors_origins)
    # Added last, so that it is outermost.
    app.add_middleware(VisitMiddleware)
    complete_openapi(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    watching = asyncio.create_task(service.shelf.watch())
    scoring = asyncio.create_task(service.monitor.watch())
    yield
    scoring.cancel()
    watching.cancel()
    await service.ehr.outbound.close()
    service.close()
