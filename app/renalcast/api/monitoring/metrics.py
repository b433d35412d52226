"""Live calibration as Prometheus gauges."""

import asyncio
from collections.abc import Iterator
from statistics import fmean

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.audit.monitoring import store
from renalcast.audit.monitoring.drift import (
    LATEST_RESULTS,
    MAX_WATCHED_RESULTS,
    alarms,
    in_90_band,
    latest_arrivals,
)


class CalibrationMetrics(Collector):
    """Read from the database at each scrape, so that every worker and replica says the same."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        reading = self._database.run(store.latest_scores, store.ScoreFilter(), MAX_WATCHED_RESULTS)
        try:
            scores = asyncio.run(reading)
        except DatabaseUnavailable:
            return
        flag = float(bool(alarms(scores)))
        yield GaugeMetricFamily("renalcast_calibration_drift", "1 while drift is flagged.", flag)
        scores = latest_arrivals(scores, LATEST_RESULTS)
        among = f"among the latest {LATEST_RESULTS} results scored"
        results, mae, coverage = (
            GaugeMetricFamily(
                f"renalcast_calibration_{name}", f"{what} {among}.", labels=["version"]
            )
            for name, what in (
                ("results", "This checkpoint's"),
                ("mae", "Mean absolute error, in the model's unit,"),
                ("coverage_90", "The share in the 90% band"),
            )
        )
        for sha256 in sorted({score.model_sha256 for score in scores}):
            own = [score for score in scores if score.model_sha256 == sha256]
            version = [sha256[:12]]
            results.add_metric(version, len(own))
            mae.add_metric(version, fmean(abs(score.median - score.observed) for score in own))
            coverage.add_metric(version, fmean(in_90_band(score.rank) for score in own))
        yield from (results, mae, coverage)
