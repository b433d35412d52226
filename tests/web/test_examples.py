"""Under the shipped model, each synthetic patient must live up to its title."""

import pytest

from renalcast.web.examples import EXAMPLES


def answer_for(client, name):
    return client.get(f"/page/examples/{name}").json()["response"]


def medians(client, name):
    return [plan["signals"]["creatinine"]["median"] for plan in answer_for(client, name)["plans"]]


@pytest.mark.parametrize("name", EXAMPLES)
def test_nothing_is_left_out_or_warned_of(client, name):
    answer = answer_for(client, name)
    assert (answer["ignored"], answer["warnings"]) == ([], [])


def test_the_dependent_patient_rebounds_only_if_crrt_stops(client):
    stopped, continued = medians(client, "crrt-dependent")
    assert stopped[72] > 4 and continued[72] < 2


def test_the_recovering_patient_stays_low_without_crrt(client):
    stopped, _ = medians(client, "crrt-recovering")
    assert stopped[72] < 1.6


def test_the_rising_patient_goes_on_rising_unless_dialysed(client):
    waiting, *dialysed = medians(client, "rising")
    assert waiting[72] > waiting[0] + 1
    assert all(each[72] < each[0] - 1 for each in dialysed)


def test_the_thrice_weekly_patient_repeats_the_cycle_unless_a_session_is_skipped(client):
    kept, skipped = medians(client, "thrice-weekly")
    assert kept[6] < 0.6 * kept[0] and kept[48] == pytest.approx(kept[0], rel=0.15)
    assert skipped[48] > kept[48] + 2
