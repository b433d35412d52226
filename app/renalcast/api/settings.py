"""The service's settings. Each is read from the environment as RENALCAST_ and its name."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import SettingsConfigDict

from renalcast.api.cds.settings import EhrSettings
from renalcast.errors import RenalcastError

MEGABYTE = 2**20


class InvalidSettings(RenalcastError):
    code = "invalid-settings"


class Settings(EhrSettings):
    model_config = SettingsConfigDict(env_prefix="RENALCAST_", env_ignore_empty=True, frozen=True)

    database_url: str | None = None
    database_timeout_s: PositiveFloat = 4.0

    models: Path | None = None
    allow_failed_cases: bool = False
    model_poll_s: PositiveFloat = 2.0

    # How often live calibration looks for new records.
    calibration_poll_s: PositiveFloat = 5.0

    no_auth: bool = False

    # How long a card's link opens its forecast.
    link_minutes: PositiveFloat = 60
    # Origins that may show the page in a frame, separated by spaces.
    page_embedders: str = Field("", pattern=r"^(https?://[\w.*:-]+ *)*$")

    max_body_mb: PositiveFloat = 8
    # FHIR bundles, hooks and batches.
    max_large_body_mb: PositiveFloat = 64
    body_timeout_s: PositiveFloat = 60
    max_batch: PositiveInt = 2000
    # Requests that one worker holds at once.
    max_queue: PositiveInt = 256


def read_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        fault = error.errors()[0]
        name = "_".join(["RENALCAST", *map(str, fault["loc"][:1])]).upper()
        raise InvalidSettings(f"{name}: {fault['msg']}.") from None
