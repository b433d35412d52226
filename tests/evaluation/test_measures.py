import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from renalcast.evaluation.baselines import with_last_value_bands
from renalcast.evaluation.bootstrap import Bootstrap, Figure, mean_of
from renalcast.evaluation.measures import covered, crps
from renalcast.evaluation.quantiles import PERCENTS, QUANTILES

MEAN = {"mean": mean_of(pl.col("x"))}


def standard_normal_forecasts(observed):
    quantiles = dict(zip(QUANTILES, norm.ppf(np.array(PERCENTS) / 100), strict=True))
    return pl.DataFrame({"observed": observed}).with_columns(**quantiles)


@pytest.mark.parametrize("z", [0.0, 0.7, -1.5])
def test_crps_matches_the_closed_form_for_a_normal(z):
    exact = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert standard_normal_forecasts([z]).select(crps()).item() == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("percent", [50, 90])
def test_an_honest_band_covers_its_share(percent):
    forecasts = standard_normal_forecasts(norm.ppf((np.arange(1000) + 0.5) / 1000))
    assert forecasts.select(covered(percent).sum()).item() == 10 * percent


def test_interval_is_as_wide_as_the_people_warrant_however_many_rows_each_has():
    values = np.random.default_rng(0).normal(size=200)
    rows = pl.DataFrame({"person": np.arange(200).astype(str).repeat(25), "x": values.repeat(25)})

    figure = Bootstrap(rows["person"]).figures(rows, MEAN)["mean"]

    assert figure.value == pytest.approx(values.mean(), abs=1e-6)
    assert figure.upper - figure.lower == pytest.approx(3.92 * values.std() / 200**0.5, rel=0.1)


def test_a_few_people_get_a_weighted_value_but_no_interval():
    rows = pl.DataFrame({"person": ["a", "b"], "x": [1.0, 5.0], "weight": [3.0, 1.0]})
    assert Bootstrap(rows["person"]).figures(rows, MEAN, pl.col("weight"))["mean"] == Figure(2.0)


def test_last_value_bands_scale_with_a_positive_signal_and_not_with_a_signed_one():
    known = pl.DataFrame(
        {"signal": ["level"] * 3 + ["score"] * 3, "observed": [1.0, 2, 4, -1, 0, 1]}
    ).with_columns(last_value=pl.Series([2.0] * 3 + [0] * 3), horizon_h=6.0)
    targets = pl.DataFrame({"signal": ["level", "score"], "last_value": 10.0, "horizon_h": 8.0})

    banded = with_last_value_bands(targets, known)

    assert banded.select("last_q25", "last_q75").rows() == [(7.5, 15), (9.5, 10.5)]
