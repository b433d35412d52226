"""From one hook call to its cards, by way of the one forecast function."""

import asyncio
from datetime import UTC, datetime, timedelta

from fastapi import Request

from renalcast.api.answering import forecast_and_record
from renalcast.api.cds.calls import Extension, HookCall
from renalcast.api.cds.cards import Card, forecast_card, no_forecast_card
from renalcast.api.cds.prefetch import Gathered, Gatherer
from renalcast.api.cds.triage import has_unread_rise, is_worth_a_card
from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import Refusal
from renalcast.api.routes.links import signed_link
from renalcast.clinical.kidneys import URINE
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.fhir.chart import read_chart
from renalcast.fhir.codes import CodeTable
from renalcast.fhir.elements import items
from renalcast.fhir.entries import Collector, IncompleteBundle
from renalcast.fhir.omissions import OTHER_PATIENT
from renalcast.fhir.orders import Order, UnreadableOrder, drafted_dialysis, plans_for
from renalcast.fhir.request import NothingToForecast, snapshot_for, to_request
from renalcast.fhir.snapshot import Snapshot
from renalcast.fhir.subjects import UnknownPatient
from renalcast.forecasts.fields import parse_body
from renalcast.forecasts.request import ForecastOptions
from renalcast.forecasts.warnings import STALE_KIDNEY_RESULT_H

# Reading fewer entries than this is quicker than handing them to a thread.
_FEW_ENTRIES = 200
# Forecasting a signal with no result this recent would put a warning about it on the card.
_FRESH = timedelta(hours=STALE_KIDNEY_RESULT_H)


async def cards_for(http: Request, call: HookCall) -> list[Card]:
    service, extension = service_of(http), call.extension or Extension()
    orders = _orders(call, service.ehr.codes)
    if call.hook != "patient-view" and not orders:
        await _note(http, call, "no dialysis is drafted")
        return []
    stated = extension.model_dump(exclude_none=True)
    options = parse_body(ForecastOptions, stated)
    vocabulary = service.shelf.choose(options.model).recipe.vocabulary
    as_of = options.as_of or datetime.now(UTC)
    gatherer = Gatherer(call, service.settings, service.ehr.outbound, as_of)
    gathered = await gatherer.gather(service.ehr.queries)

    arguments = (call, gathered, options, vocabulary, service.ehr.codes)
    size = sum(len(items(result.get("entry"))) for result in gathered.results.values())
    is_small = size < _FEW_ENTRIES
    snapshot = _read(*arguments) if is_small else await asyncio.to_thread(_read, *arguments)
    if snapshot.is_deceased:
        await _note(http, call, "the patient is recorded as deceased")
        return []
    stated["signals"] = _signals_to_plot(snapshot)
    notes: list[str] = []
    try:
        if orders:
            stated["plans"], notes = plans_for(orders, snapshot, options.horizon_hours)
        reading = to_request(snapshot, parse_body(ForecastOptions, stated))
    except (NothingToForecast, UnreadableOrder) as fault:
        uuid = await _note(http, call, str(fault))
        is_expected = orders or snapshot.has_recent_dialysis or has_unread_rise(snapshot)
        return [no_forecast_card(uuid, fault.plain_cause)] if is_expected else []

    answer = (await forecast_and_record(http, reading.request, amend=reading.amend)).answer
    if not orders and not is_worth_a_card(snapshot, answer):
        return []
    link = signed_link(http, answer["id"], service.settings.public_url or str(http.base_url))
    return [forecast_card(answer, snapshot, link, notes, _gaps(gathered, snapshot))]


def _orders(call: HookCall, codes: CodeTable) -> list[Order]:
    context = call.context
    if call.hook == "patient-view" or context.draft_orders is None:
        return []
    orders = drafted_dialysis(context.draft_orders, context.patient_id, codes)
    if call.hook == "order-sign":
        return orders
    # The other drafts are part of the plan, but only choosing dialysis asks for a card.
    selected = set(context.selections or ())
    return orders if any(selected & order.names for order in orders) else []


def _read(
    call: HookCall,
    gathered: Gathered,
    options: ForecastOptions,
    vocabulary: Vocabulary,
    codes: CodeTable,
) -> Snapshot:
    collected = Collector(codes)
    home = f"{call.fhir_server.rstrip('/')}/" if call.fhir_server else ""
    try:
        for key, result in gathered.results.items():
            if result["resourceType"] == "Bundle":
                collected.add_bundle(result, f"prefetch.{key}")
            else:
                collected.add({"id": call.context.patient_id} | result, f"prefetch.{key}")
        chart = read_chart(collected, call.context.patient_id, UTC, home)
    except IncompleteBundle as fault:
        raise Refusal(412, "prefetch-unavailable", str(fault)) from None
    except UnknownPatient:
        raise _wrong_patient("prefetch") from None
    if collected.entries["Patient"] and not chart.has_patient:
        raise _wrong_patient("prefetch.patient")
    strangers = {each.entry for each in chart.omissions if each.reason == OTHER_PATIENT}
    for key, resource_type in (("labs", "Observation"), ("dialysis", "Procedure")):
        # A result that is all someone else's says nothing of this patient, least of all "none".
        coded = {entry for entry in collected.entries[resource_type] if entry.concept}
        if coded and coded <= strangers:
            raise _wrong_patient(f"prefetch.{key}")
    return snapshot_for(chart, options, vocabulary, None)


def _wrong_patient(field: str) -> Refusal:
    return Refusal(412, "wrong-patient", f"{field}: it is not about context.patientId.")


def _signals_to_plot(snapshot: Snapshot) -> list[str]:
    """A card gives the main signal alone, but its link shows the whole stored answer."""
    vocabulary = snapshot.vocabulary
    since = snapshot.as_of - _FRESH
    since = max(since, snapshot.known_since or since)
    latest = {name: snapshot.latest_time(name) for name in vocabulary.signals}
    fresh = [name for name, time in latest.items() if time and time >= since]
    return list(dict.fromkeys([vocabulary.main_signal, *fresh]))


def _gaps(gathered: Gathered, snapshot: Snapshot) -> list[str]:
    """What the EHR could not give. Another key may have brought it all the same."""
    lacking = {
        "urine": ("urine output", snapshot.latest_time(URINE) is None),
        "weight": ("weight", snapshot.weight_kg is None),
        "conditions": ("ESRD status", not snapshot.esrd),
    }
    names = [lacking[key][0] for key in gathered.unavailable if lacking[key][1]]
    return [f"Not available from the EHR: {', '.join(names)}."] if names else []


async def _note(http: Request, call: HookCall, why: str) -> str:
    """Records a call that led to no forecast, and gives the record's id."""
    reason, patient_id = f"{call.hook}: {why}", call.context.patient_id
    record = visit_of(http).record("noted", reason=reason, patient_id=patient_id)
    await service_of(http).recorder.add(record)
    return record.id
