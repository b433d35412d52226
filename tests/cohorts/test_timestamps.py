import pytest

from renalcast.errors import InvalidCohort
from tests.cohorts.folders import read


def history(folder, admitted, *drawn, mapping=None, column="time"):
    patients = f'patient_id,admitted_at\na,"{admitted}"\n' if admitted else "patient_id\na\n"
    rows = "".join(f'a,"{time}",creatinine,1,mg/dL\n' for time in drawn)
    cohort = read(
        folder,
        mapping,
        patients=patients,
        measurements=f"patient_id,{column},signal,value,unit\n{rows}",
        treatments="patient_id,kind,start,end\n",
    )
    return cohort[0].history


def hours(*arguments, **options):
    return history(*arguments, **options).series["creatinine"].hours.tolist()


@pytest.mark.parametrize(
    "drawn",
    [
        "2026-03-13T14:30:00.000",
        "2026/3/13 14:30",
        "13/03/2026 14:30",
        "3/13/26 2:30 PM",
        "13.03.2026 14:30",
        "13-Mar-26 14:30",
        "March 13, 2026, 2:30 pm",
        "13MAR2026:14:30:00",
        "46094.60416667",
    ],
)
def test_spellings_of_one_time(tmp_path, drawn):
    assert hours(tmp_path, "2026-03-13 06:00", drawn) == [8.5]


def test_offsets_are_honoured(tmp_path):
    drawn = ("2026-03-01T03:30:00-03:30", "2026-03-01 14:00+0530", "2026-03-01 12:00+02")
    assert hours(tmp_path, "2026-03-01T06:00Z", *drawn) == [1, 2.5, 4]


def test_an_ambiguous_date_is_named_until_the_order_is_stated(tmp_path):
    times = ("2026-02-01 00:00", "02/03/2026 00:00")
    with pytest.raises(InvalidCohort, match=r"measurements\.csv, line 2: time .* is ambiguous"):
        hours(tmp_path, *times)
    assert hours(tmp_path, *times, mapping='date_order = "month-first"') == [48]
    assert hours(tmp_path, *times, mapping='date_order = "day-first"') == [29 * 24]


def test_one_table_settles_the_order_for_another(tmp_path):
    assert hours(tmp_path, "12/03/2026 12:00 AM", "13/03/2026 00:00") == [24]


def test_a_time_zone_counts_the_clock_change(tmp_path):
    times = ("2026-03-28 12:00", "2026-03-29 12:00")
    assert hours(tmp_path, *times, mapping='time_zone = "Europe/London"') == [23]


def test_timestamps_may_stand_in_the_hours_column(tmp_path):
    assert hours(tmp_path, "2026-03-01 06:00", "2026-03-01 08:00", column="time_h") == [2]


def test_without_an_admission_time_hours_count_from_the_first_row(tmp_path):
    found = history(tmp_path, None, "2026-03-02 08:00", "2026-03-01 08:00")
    assert (found.series["creatinine"].hours.tolist(), found.admitted_h) == ([0, 24], None)


@pytest.mark.parametrize(
    ("drawn", "message"),
    [
        (["2026-02-30 10:00"], "line 2: .* is not a time"),
        (["2026-03-02"], "line 2: .* has no time of day"),
        (["12.5"], "line 2: .* is not a time"),
        (["13/03/2026 10:00", "03/14/2026 10:00"], "line 3: .* is not a time"),
        (["2026-03-02T10:00Z"], r"patients\.csv, line 2: .* has no offset"),
    ],
)
def test_a_doubtful_time_is_refused(tmp_path, drawn, message):
    with pytest.raises(InvalidCohort, match=message):
        hours(tmp_path, "2026-03-01 06:00", *drawn)


def test_a_stated_date_order_holds_for_dotted_dates_too(tmp_path):
    mapping = 'date_order = "month-first"'
    assert hours(tmp_path, "03.01.2026 06:00", "03.02.2026 06:00", mapping=mapping) == [24]
