import re
import struct
from xml.etree import ElementTree

import pytest

from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast
from renalcast.web.plot import InvalidPlot, picture_svg, write_plot
from tests.builders import KIDNEY, SESSION, at, body, on_crrt, result, results, treatment


@pytest.fixture
def exchange(checkpoint):
    def make(document):
        request = parse_request(document)
        return request, forecast(checkpoint, request), KIDNEY

    return make


def drawn(exchange):
    return ElementTree.fromstring(picture_svg(*exchange))


def words(picture):
    return list(picture.itertext())


def test_the_curve_is_drawn_to_the_scale_of_the_results(exchange):
    request, answer, _ = made = exchange(body(results([2, 3, 4]), plans=[SESSION]))
    picture = drawn(made)
    dots = picture.find(".//*[@data-results='used']").get("d").split("M")[1:]
    at_2, _, at_4 = (float(dot.split()[1].partition("a")[0]) for dot in dots)
    curve = picture.find(".//*[@data-plan]").get("d").split("L")
    values = [2 + 2 * (float(point.split()[1]) - at_2) / (at_4 - at_2) for point in curve]
    assert values == pytest.approx(answer["plans"][0]["signals"]["creatinine"]["median"], abs=0.02)
    assert len(dots) == len(request.history.measurements)


def test_units_and_clock_follow_the_request(exchange):
    measurements = [result(-12, 2.0), result(0, 250, unit="umol/L")]
    text = words(drawn(exchange(body(measurements, as_of="2026-03-04T03:00:00-05:00"))))
    assert "µmol/L" in text and "mg/dL" not in text
    assert any("4 Mar 2026, 03:00 (UTC-05:00)" in each for each in text)


@pytest.mark.parametrize(
    ("measurements", "treatments", "first_tick"),
    [
        (results([1, 2]), [], "−12 h"),
        (results([1, 2, 3, 3, 3, 3, 3, 3], last=72), [], "−12 h"),
        ([result(-2000, 1), *results([1, 2])], [], "−12 h"),
        ([result(-2000, 1), *results([1, 2])], [treatment("ihd", -48, -44)], "−48 h"),
    ],
)
def test_the_time_axis_spans_only_what_is_drawn(exchange, measurements, treatments, first_tick):
    text = words(drawn(exchange(body(measurements, treatments, plans=[SESSION]))))
    ticks = [each for each in text if re.fullmatch(r"[−+]\d+ h", each)]
    assert (ticks[0], ticks[-1]) == (first_tick, "+72 h")


def test_a_hostile_name_stays_text(exchange):
    name = '</text><script>alert("&")</script>'
    picture = drawn(exchange(body(plans=[SESSION | {"name": f"{name}\x1b"}])))
    assert f"{name} " in words(picture)
    assert picture.find(".//{*}script") is None


@pytest.mark.parametrize(
    "options", [{"at_hours": [0]}, {"at_hours": [48, 6]}, {"levels": []}, {"as_of": at(-30)}]
)
def test_unusual_requests_are_drawn(exchange, options):
    markup = picture_svg(*exchange(on_crrt(**options)))
    assert "data-plan" in markup
    assert not any(fault in markup for fault in ("NaN", "undefined", "Infinity"))


def test_a_png_is_written_at_twice_the_size(exchange, tmp_path):
    write_plot(tmp_path / "picture.PNG", *exchange(on_crrt()))
    content = (tmp_path / "picture.PNG").read_bytes()
    assert content.startswith(b"\x89PNG")
    assert struct.unpack(">I", content[16:20]) == (1920,)


@pytest.mark.parametrize(("name", "cause"), [("a.jpg", r"\.svg, \.png"), ("no/a.svg", "cannot")])
def test_a_bad_path_is_refused(exchange, tmp_path, name, cause):
    with pytest.raises(InvalidPlot, match=cause):
        write_plot(tmp_path / name, *exchange(on_crrt()))
