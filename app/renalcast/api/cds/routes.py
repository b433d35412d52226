"""The CDS Hooks 2.0 door: discovery, the three hooks, and feedback."""

from functools import partial

from fastapi import APIRouter, Depends, Request, Response
from typing_extensions import TypedDict

from renalcast.api.auth import bearer_token, may_audit
from renalcast.api.bodies import json_response, read_json
from renalcast.api.cds.advice import cards_for
from renalcast.api.cds.auth import authenticate
from renalcast.api.cds.calls import CardFeedback, FeedbackCall, Hook, HookCall
from renalcast.api.cds.cards import Cards
from renalcast.api.context import service_of, visit_of
from renalcast.api.openapi import json_body
from renalcast.api.problems import BODY_PROBLEMS, KEY_PROBLEMS, problem_responses
from renalcast.api.routes.records import read_forecast
from renalcast.audit.card_feedback import Feedback, add_feedback, feedback_on
from renalcast.fhir.example import EXAMPLE_HOOK_CALL
from renalcast.forecasts.fields import parse_body

SERVICE_ID = "renalcast-dialysis"

_FOR_AN_ORDER = "Forecasts creatinine under a drafted dialysis order, against not giving it."
_DESCRIPTIONS: dict[Hook, str] = {
    "patient-view": "Forecasts creatinine with and without dialysis, in AKI or on dialysis.",
    "order-select": _FOR_AN_ORDER,
    "order-sign": _FOR_AN_ORDER,
}
_REQUIREMENTS = (
    "Needs the prefetch keys patient, labs and dialysis, or a fhirServer that the operator has "
    "listed. Research use only; not validated for patient care."
)
_SIGNED: dict[str, list[dict[str, list[str]]]] = {"security": [{"key": []}]}

router = APIRouter(tags=["CDS Hooks"])


class Service(TypedDict):
    hook: Hook
    id: str
    title: str
    description: str
    prefetch: dict[str, str]
    usageRequirements: str


class Discovery(TypedDict):
    services: list[Service]


class StoredFeedback(TypedDict):
    feedback: list[Feedback]


@router.get(
    "/cds-services",
    summary="The hooks served, and the data each wants",
    response_model=Discovery,
    responses=problem_responses(401, 403, 429, 503),
)
async def discover(http: Request) -> Response:
    """Holds no patient data, so it needs no token. One that is sent must be valid."""
    if bearer_token(http) and service_of(http).settings.cds_clients:
        await authenticate(http)
    service = partial(
        Service,
        id=SERVICE_ID,
        title="Creatinine with and without dialysis (research use only)",
        prefetch={query.key: query.template for query in service_of(http).ehr.queries},
        usageRequirements=_REQUIREMENTS,
    )
    services = [service(hook=hook, description=text) for hook, text in _DESCRIPTIONS.items()]
    return json_response(Discovery(services=services))


@router.post(
    f"/cds-services/{SERVICE_ID}",
    summary="Cards for patient-view, order-select or order-sign",
    dependencies=[Depends(authenticate)],
    openapi_extra=json_body(HookCall, EXAMPLE_HOOK_CALL) | _SIGNED,
    response_model=Cards,
    responses=BODY_PROBLEMS | problem_responses(412),
)
async def call_hook(http: Request) -> Response:
    """At most one card, and none for a patient with quiet kidneys."""
    call = parse_body(HookCall, await read_json(http, large=True))
    return json_response(Cards(cards=await cards_for(http, call)))


@router.post(
    f"/cds-services/{SERVICE_ID}/feedback",
    summary="Store what clinicians did with cards",
    dependencies=[Depends(authenticate)],
    openapi_extra=json_body(FeedbackCall) | _SIGNED,
    responses=BODY_PROBLEMS,
)
async def give_feedback(http: Request) -> Response:
    """Feedback that is sent twice is stored once."""
    call = parse_body(FeedbackCall, await read_json(http))
    record = visit_of(http).record("noted", reason=f"feedback on {len(call.feedback)} cards")
    await service_of(http).database.run(add_feedback, record, list(map(_stored, call.feedback)))
    return json_response({})


@router.get(
    "/v1/forecasts/{id}/feedback",
    summary="The feedback on a forecast's card",
    dependencies=[Depends(may_audit)],
    response_model=StoredFeedback,
    responses=KEY_PROBLEMS | problem_responses(404),
)
async def get_feedback(http: Request, id: str) -> Response:
    record = await read_forecast(http, id)
    return json_response({"feedback": await service_of(http).database.run(feedback_on, record.id)})


def _stored(sent: CardFeedback) -> Feedback:
    override = sent.override_reason
    reason = override.reason if override else None
    return Feedback(
        card=sent.card,
        outcome=sent.outcome,
        at=sent.outcome_timestamp,
        suggestions=" ".join(each.id for each in sent.accepted_suggestions) or None,
        reason_system=reason.system if reason else None,
        reason_code=reason.code if reason else None,
        comment=override.user_comment if override else None,
    )
