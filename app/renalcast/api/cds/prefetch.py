"""The patient's data for a hook: prefetched, or else fetched from a server that is listed.

A query that failed, or was read in part, never passes for one that found nothing.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote, unquote

import httpx

from renalcast.api.cds.calls import HookCall
from renalcast.api.cds.outbound import Allowance, FetchFailed, Outbound
from renalcast.api.problems import Refusal
from renalcast.api.settings import MEGABYTE, Settings
from renalcast.fhir.codes import CodeTable
from renalcast.fhir.elements import Resource, items
from renalcast.fhir.entries import IncompleteBundle, check_whole, next_page

_PATIENT = "{{context.patientId}}"
# Oracle's largest page. It supports neither _sort here nor a code on Procedure.
_PAGE_SIZE = 200


@dataclass(frozen=True)
class Query:
    key: str
    template: str
    is_required: bool = True
    # A template cannot say "lately", but this service's own fetch can.
    days_back: int | None = None


def queries(codes: CodeTable) -> list[Query]:
    def search(resource_type: str, *meanings: str) -> str:
        tokens = quote(",".join(codes.search_tokens(meanings)), safe=",|:/")
        code = f"&code={tokens}" if tokens else ""
        return f"{resource_type}?patient={_PATIENT}{code}&_count={_PAGE_SIZE}"

    labs = search("Observation", "creatinine", "bun", "potassium", "bicarbonate")
    return [
        Query("patient", f"Patient/{_PATIENT}"),
        Query("labs", labs, days_back=366),
        Query("dialysis", search("Procedure")),
        Query("urine", search("Observation", "urine_output"), False, days_back=10),
        Query("weight", search("Observation", "weight"), False, days_back=366),
        Query("conditions", search("Condition", "esrd"), False),
    ]


@dataclass(frozen=True)
class Gathered:
    # Whole results by key. One that found nothing is absent.
    results: dict[str, Resource]
    # The optional keys that could not be had.
    unavailable: list[str]


class Gatherer:
    """The fetching for one hook call, within one budget."""

    def __init__(
        self, call: HookCall, settings: Settings, outbound: Outbound, as_of: datetime
    ) -> None:
        self._call, self._settings, self._outbound, self._as_of = call, settings, outbound, as_of
        self._deadline = asyncio.get_running_loop().time() + settings.fhir_timeout_s
        self._allowance = Allowance(settings.max_large_body_mb * MEGABYTE)

    async def gather(self, wanted: list[Query]) -> Gathered:
        """Refuses with 412 as soon as a required result cannot be had."""
        gathered = Gathered({}, [])
        try:
            async with asyncio.TaskGroup() as group:
                for query in wanted:
                    group.create_task(self._obtain(query, gathered))
        except* Refusal as refusals:
            raise refusals.exceptions[0] from None
        results = {q.key: gathered.results[q.key] for q in wanted if q.key in gathered.results}
        return Gathered(results, sorted(gathered.unavailable))

    async def _obtain(self, query: Query, gathered: Gathered) -> None:
        prefetch = self._call.prefetch or {}
        given = prefetch.get(query.key)
        if given is None and query.key in prefetch:
            return
        fault = _fault_in(given, query)
        try:
            async with asyncio.timeout_at(self._deadline):
                first = await self._first_page(query) if fault else given
                assert first is not None
                gathered.results[query.key] = await self._all_pages(first, query)
                return
        except TimeoutError:
            cause = f"the server took over {self._settings.fhir_timeout_s:g} s"
        except FetchFailed as error:
            cause = str(error)
        if query.is_required:
            problem = f"it {fault}, and" if fault else "its further pages"
            detail = f"prefetch.{query.key}: {problem} could not be fetched: {cause}."
            raise Refusal(412, "prefetch-unavailable", detail)
        gathered.unavailable.append(query.key)

    async def _first_page(self, query: Query) -> Resource:
        relative = query.template.replace(_PATIENT, self._call.context.patient_id)
        if query.days_back and self._as_of.year > 2:
            relative += f"&date=ge{(self._as_of - timedelta(query.days_back)).date()}"
        return _sound(await self._fetch(relative.replace("|", "%7C")), query)

    async def _all_pages(self, first: Resource, query: Query) -> Resource:
        page, entries, pages = first, items(first.get("entry")), 1
        while (link := next_page(page)) is not None:
            if (pages := pages + 1) > self._settings.fhir_max_pages:
                raise FetchFailed(f"it runs to over {self._settings.fhir_max_pages} pages")
            # Only the pages together can be held against the total.
            page = _sound(await self._fetch(link) | {"total": None}, query)
            entries += items(page.get("entry"))
        whole = {"resourceType": "Bundle", "total": first.get("total"), "entry": entries}
        return first if pages == 1 else _sound(whole, query)

    async def _fetch(self, link: str) -> Resource:
        url = _within(self._listed_base(), link)
        headers = {"Accept": "application/fhir+json"}
        if authorization := self._call.fhir_authorization:
            headers["Authorization"] = f"Bearer {authorization.access_token}"
        return await self._outbound.get(url, headers, self._allowance)

    def _listed_base(self) -> httpx.URL:
        if self._call.fhir_server is None:
            raise FetchFailed("the call names no fhirServer")
        named = _parsed(self._call.fhir_server.rstrip("/") + "/")
        for server in self._settings.fhir_servers:
            if (base := httpx.URL(f"{server}/")) == named:
                return base
        raise FetchFailed("its fhirServer is not listed in RENALCAST_FHIR_SERVERS")


def _within(base: httpx.URL, link: str) -> httpx.URL:
    """The link as a URL, provided that it stays on the listed server and under its base path."""
    parsed = _parsed(link)
    url = base.join(parsed) if parsed and link else None
    if (
        url is None
        or (url.scheme, url.host, url.port, url.userinfo)
        != (base.scheme, base.host, base.port, b"")
        or not f"{url.path}/".startswith(base.path)
        or ".." in unquote(url.path)
    ):
        raise FetchFailed("its next page is not on the listed server")
    return url


def _parsed(link: str) -> httpx.URL | None:
    try:
        return httpx.URL(link)
    except (httpx.InvalidURL, ValueError):
        return None


def _sound(fetched: Resource, query: Query) -> Resource:
    if fault := _fault_in(fetched, query):
        raise FetchFailed(f"the server's answer {fault}")
    return fetched


def _fault_in(result: object, query: Query) -> str | None:
    """Why a result, or its first page, is not the answer to a query that ran."""
    if not isinstance(result, dict):
        return "was not sent" if result is None else "is not a FHIR resource"
    found = result.get("resourceType")
    if found == "OperationOutcome":
        return "is an OperationOutcome, so the query failed"
    if found != "Bundle":
        return None if found == "Patient" and query.key == "patient" else "is not a Bundle"
    if next_page(result) is None:
        try:
            check_whole(result, query.key)
        except IncompleteBundle:
            return "is incomplete, or reports an error"
    return None
