"""The clinician's page, and the few routes that only it calls."""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from renalcast.api.answering import forecast_and_record
from renalcast.api.auth import may_forecast
from renalcast.api.bodies import json_response, parse_without_stalling, read_body
from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import Refusal
from renalcast.api.shelf import Shelf
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.errors import InvalidRequest
from renalcast.fhir.request import parse_bundle_request
from renalcast.forecasts.request import parse_request
from renalcast.web import STATIC_DIR
from renalcast.web.examples import EXAMPLES
from renalcast.web.glossary import glossary
from renalcast.web.model_card import card_tree
from renalcast.web.uploads import open_bundle, open_request
from renalcast.web.wording import REWORDINGS

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'; frame-ancestors 'self'"
)
PAGE_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}

router = APIRouter(include_in_schema=False)
static_files = StaticFiles(directory=STATIC_DIR)

_example_answers: WeakKeyDictionary[Checkpoint, dict[str, asyncio.Task[bytes]]]
_example_answers = WeakKeyDictionary()


@router.get("/")
async def page(http: Request) -> Response:
    policy = " ".join([_POLICY, *service_of(http).settings.page_embedders.split()])
    headers = PAGE_HEADERS | {"Content-Security-Policy": policy}
    return FileResponse(STATIC_DIR / "index.html", headers=headers)


@router.get("/page/setup")
async def setup(http: Request) -> Response:
    service = service_of(http)
    default = _default_model(service.shelf)
    models = [
        {
            "name": each.name,
            "sha256": each.sha256,
            "description": each.recipe.description,
            "usual_care": each.experience.knows_usual_care,
            "glossary": glossary(each.recipe.vocabulary),
        }
        for each in reversed(service.shelf.checkpoints)
    ]
    examples = [{"name": name, "title": EXAMPLES[name].title} for name in _examples_for(default)]
    return json_response(
        {
            "needs_key": not service.settings.no_auth,
            "default_model": default.name,
            "models": models,
            "examples": examples,
            "rewordings": REWORDINGS,
        }
    )


@router.get("/page/model-cards/{sha256}")
async def model_card(http: Request, sha256: str) -> Response:
    for checkpoint in service_of(http).shelf.checkpoints:
        if checkpoint.sha256 == sha256:
            return json_response(card_tree(checkpoint.card or "This model has no card."))
    raise Refusal(404, "unknown-model", "This model is no longer served. Reload the page.")


@router.get("/page/examples/{name}")
async def example(http: Request, name: str) -> Response:
    """Needs no key: the input is fixed and made up, and each model answers it only once."""
    checkpoint = _default_model(service_of(http).shelf)
    if name not in _examples_for(checkpoint):
        raise Refusal(404, "unknown-example", "There is no such synthetic patient.")
    answers = _example_answers.setdefault(checkpoint, {})
    if name not in answers:
        answers[name] = asyncio.create_task(_answer_example(http, checkpoint, name))
    try:
        return json_response(await asyncio.shield(answers[name]))
    except Exception:
        answers.pop(name, None)
        raise


@router.post("/page/requests", dependencies=[Depends(may_forecast)])
async def read_request(http: Request) -> Response:
    return json_response(await parse_without_stalling(open_request, await read_body(http)))


@router.post("/page/bundles", dependencies=[Depends(may_forecast)])
async def read_bundle(http: Request) -> Response:
    body = await parse_without_stalling(parse_bundle_request, await read_body(http, large=True))
    shelf = service_of(http).shelf
    checkpoint = shelf.choose(body.model) if body.model else _default_model(shelf)
    vocabulary, codes = checkpoint.recipe.vocabulary, service_of(http).ehr.codes
    return json_response(await asyncio.to_thread(open_bundle, body, vocabulary, codes))


async def _answer_example(http: Request, checkpoint: Checkpoint, name: str) -> bytes:
    request: dict[str, Any] = EXAMPLES[name].request(checkpoint.recipe.vocabulary)
    request["model"] = checkpoint.name
    visit_of(http).caller = "page:example"
    recorded = await forecast_and_record(http, parse_request(request))
    return orjson.dumps({"request": request, "response": orjson.Fragment(recorded.json)})


def _default_model(shelf: Shelf) -> Checkpoint:
    try:
        return shelf.choose(None)
    except InvalidRequest:
        return shelf.checkpoints[-1]


def _examples_for(checkpoint: Checkpoint) -> list[str]:
    return [name for name, each in EXAMPLES.items() if each.suits(checkpoint.recipe.vocabulary)]
