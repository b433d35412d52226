"""The parts of one worker that outlive a request."""

from renalcast.api.auth import KeyRing
from renalcast.api.cds.ehr import Ehr
from renalcast.api.forecaster import Forecaster
from renalcast.api.limits import Queue, Rates
from renalcast.api.metrics import Metrics
from renalcast.api.monitoring.metrics import CalibrationMetrics
from renalcast.api.monitoring.monitor import Monitor
from renalcast.api.recorder import Recorder
from renalcast.api.settings import MEGABYTE, Settings
from renalcast.api.shelf import Shelf
from renalcast.audit.database import Database
from renalcast.audit.secrets import shared_secret


class Service:
    """Building one opens the database and loads the models, or raises a `RenalcastError`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ehr = Ehr(settings)
        self.metrics = Metrics()
        self.database = Database(settings.database_url, settings.database_timeout_s)
        with self.database.begin() as connection:
            self.link_secret = shared_secret(connection, "links")
        self.recorder = Recorder(self.database)
        self.monitor = Monitor(self.database, settings.calibration_poll_s)
        self.metrics.audit_registry.register(CalibrationMetrics(self.database))
        self.keys = KeyRing(self.database)
        self.rates = Rates()
        # Room for the largest body, and half as much again for everyone else.
        largest_mb = max(settings.max_body_mb, settings.max_large_body_mb)
        self.queue = Queue(settings.max_queue, int(1.5 * largest_mb * MEGABYTE))
        self.forecaster = Forecaster(self.metrics)
        self.shelf = Shelf(settings, self.database, self.metrics)

    def close(self) -> None:
        self.forecaster.close()
        self.database.close()
