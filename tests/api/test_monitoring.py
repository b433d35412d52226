from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.drift import monitored, ward_requests
from renalcast.audit.database import Database
from renalcast.audit.monitoring import scoring
from renalcast.audit.monitoring.store import ScoreFilter, latest_scores
from renalcast.audit.monitoring.tables import examined
from renalcast.audit.tables import records
from tests.builders import RISE, SESSION, STOP, at, body, result, results, treatment, urine
from tests.checkpoint_copies import save_variant
from tests.servers import new_key, wait_for

SINCE = [result(12, 3.4), result(24, 4.1)]
GIVEN = [treatment("ihd", 0, 4)]


def earlier(measurements=None, treatments=(), **fields):
    return body(measurements, treatments, plans=[STOP], at_hours=[48], **fields)


def later(past=None, since=SINCE, treatments=GIVEN, **fields):
    past = results(RISE) if past is None else past
    return earlier([*past, *since], treatments, **{"as_of": at(24), **fields})


def stored(url, scope=None):
    database = Database(url)
    with database.begin() as connection:
        found = latest_scores(connection, scope or ScoreFilter(), 1000)
    database.close()
    return found


@pytest.fixture
def scored(client, module_database_url, request):
    """Posts requests as a caller of this test's own, and gives that caller's scores."""
    caller = f"caller{abs(hash(request.node.name))}"
    headers = new_key(module_database_url, caller, "forecast")

    def post(*bodies):
        for each in bodies:
            client.post("/v1/forecasts", json=each, headers=headers).raise_for_status()
        monitored(client, [])
        return stored(module_database_url, ScoreFilter(caller))

    return post


def test_a_forecast_is_scored_under_the_treatment_given_and_not_the_one_asked(client, scored):
    under_session = body(plans=[SESSION], at_hours=[12, 24], what_if=True)
    served = client.post("/v1/forecasts", json=under_session).json()["plans"][0]["signals"]

    scores = scored(earlier(), later())

    assert [each.median for each in scores] == pytest.approx(served["creatinine"]["median"], 1e-3)
    assert [(s.horizon_h, s.observed, s.last_value, s.is_next, s.treated) for s in scores] == [
        (12, 3.4, 5, True, True),
        (24, 4.1, 5, False, True),
    ]
    assert {each.history_h for each in scores} == {60}


def test_each_result_counts_once_against_the_latest_forecast_before_it(scored):
    corrected = [SINCE[0], result(24, 4.15), result(30, 4.4)]
    second = later(since=SINCE[:1], as_of=at(12))

    scores = scored(
        earlier(), earlier(), second, later(), later(), later(since=corrected, as_of=at(30))
    )

    assert [(each.observed, each.horizon_h) for each in scores] == [(3.4, 12), (4.1, 12), (4.4, 6)]


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param([earlier(what_if=True), later()], id="what-if forecast"),
        pytest.param([earlier(), later(what_if=True)], id="what-if results"),
        pytest.param([earlier(results([*RISE[:-1], 3.0])), later()], id="edited result"),
        pytest.param([earlier([*results(RISE), result(-1, 6.0)]), later()], id="invented result"),
        pytest.param([earlier(results(RISE)[::2]), later()], id="removed results"),
        pytest.param([earlier(None, [treatment("ihd", -8, -4)]), later()], id="invented session"),
        pytest.param([earlier(), later(treatments=[], known_since=6)], id="untimed dialysis"),
        pytest.param([earlier(patient={"id": "other"}), later()], id="another patient"),
        pytest.param([earlier(patient=None), later(patient=None)], id="no patient id"),
        pytest.param([later(), earlier()], id="no request after the forecast"),
    ],
)
def test_left_out(scored, pair):
    assert scored(*pair) == []


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param([earlier(), later(results(RISE)[2:])], id="oldest results dropped"),
        pytest.param([earlier(results(RISE)[:-1]), later()], id="result reported late"),
        pytest.param([earlier(), later([*results(RISE), *urine(20)])], id="urine added"),
        pytest.param(
            [earlier(), earlier(results([1, 2, 9]), as_of=at(1)), later()], id="past an edit"
        ),
        pytest.param(
            [earlier(results([88.4 * each for each in RISE], unit="umol/L")), later()], id="units"
        ),
        pytest.param(
            [earlier(None, [treatment("crrt", -2)]), later(treatments=[treatment("crrt", -2, 20)])],
            id="running treatment since stopped",
        ),
    ],
)
def test_an_honest_retelling_is_scored(scored, pair):
    scores = scored(*pair)

    assert [each.horizon_h for each in scores] == [12, 24]
    assert all(2 < each.median < 6 for each in scores)


def test_two_callers_patients_are_not_merged(client, scored):
    monitored(client, [earlier()])
    assert scored(later()) == []


def test_figures_reach_the_route_and_the_metrics_of_an_auditor_alone(make_client, sqlite_url):
    client = make_client()
    client.headers.update(new_key(sqlite_url, "auditor", "forecast", "audit"))
    caller = new_key(sqlite_url, "ehr", "forecast")
    assert monitored(client, [])["signals"] == []
    edited = later(results([*RISE[:-1], 7]), [*SINCE, result(30, 5)], as_of=at(30))

    found = monitored(client, [earlier(), later(), edited])

    scores = stored(sqlite_url)
    mae = sum(abs(each.median - each.observed) for each in scores) / 2
    (signal,) = found["signals"]
    assert (found["results_scored"], found["drift"]["flagged"]) == (2, False)
    assert found["requests_left_out"] == {scoring.EDITED: 1}
    assert signal["overall"]["figures"]["mae"]["value"] == pytest.approx(mae, abs=1e-5)
    assert [period["name"] for period in signal["periods"]] == ["2026-03-04", "2026-03-05"]
    families = text_string_to_metric_families(client.get("/metrics").text)
    metrics = {family.name: family.samples for family in families}
    assert metrics["renalcast_calibration_mae"][0].value == pytest.approx(mae)
    assert client.get("/v1/monitoring", params={"until": at(13)}).json()["results_scored"] == 1
    assert client.get("/v1/monitoring", headers=caller).status_code == 403
    assert "calibration" not in client.get("/metrics", headers=caller).text


def test_the_checkpoint_that_answered_is_scored_after_it_has_left_service(
    make_client, sqlite_url, checkpoint, tmp_path
):
    old = save_variant(checkpoint, tmp_path / "old")
    make_client(no_auth=True, models=tmp_path / "old").post("/v1/forecasts", json=earlier())

    make_client(no_auth=True, calibration_poll_s=0.05).post("/v1/forecasts", json=later())

    wait_for(lambda: stored(sqlite_url))
    assert {each.model_sha256 for each in stored(sqlite_url)} == {old.sha256}


def test_replicas_count_each_result_once_and_a_purge_takes_its_scores(make_client, database_url):
    replicas = [make_client(database_url=database_url, calibration_poll_s=0.01) for _ in range(2)]
    headers = new_key(database_url, "ehr", "forecast", "audit")
    for replica in replicas:
        replica.headers.update(headers)
    requests = [make(patient={"id": f"p{n}"}) for n in range(4) for make in (earlier, later)]

    with ThreadPoolExecutor() as threads:
        list(threads.map(monitored, replicas, [requests, requests]))

    assert len(stored(database_url)) == 8
    with replicas[0].app.state.service.database.begin() as connection:
        connection.execute(records.delete().where(records.c.patient_id == "p0"))
        assert connection.scalar(sa.select(sa.func.count()).select_from(examined)) == 12
    assert monitored(replicas[1], [])["results_scored"] == 6


def test_a_record_that_trips_a_bug_does_not_hold_up_the_next(scored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "score", lambda *_: 1 / 0)
        assert scored(earlier(), later()) == []

    assert len(scored(later())) == 2


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["steady", "all at once"])
@pytest.mark.parametrize("shift", [0.0, 0.2, -0.2])
def test_a_shifted_assay_is_flagged_on_a_simulated_ward(make_client, sqlite_url, shift, pattern):
    client = make_client()
    client.headers.update(new_key(sqlite_url, "ward", "forecast", "audit"))

    found = monitored(client, ward_requests(seed=0, shift=shift, pattern=pattern, around_h=36))

    assert found["results_scored"] > 150
    assert found["drift"]["flagged"] == bool(shift)
