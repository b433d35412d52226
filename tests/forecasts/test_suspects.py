from renalcast.clinical.kdigo import stage_aki
from renalcast.forecasts.suspects import without_suspects
from tests.builders import body, case_of, results, urine


def test_urine_that_is_set_aside_leaves_a_gap_and_the_rest_is_still_staged():
    case = case_of(body([*results([1.0, 1.0]), *urine(0)]))

    cleaned, _ = without_suspects(case, [("urine_output", 1)])

    assert stage_aki(cleaned.history).reason == "No urine was passed for 12 h."
    assert cleaned.history.series["urine_output"].starts_h[:2].tolist() == [-24, -22]
