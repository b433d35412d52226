import re
from pathlib import Path

from renalcast.api.settings import Settings

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"


def test_compose_passes_on_every_setting_but_no_auth():
    """One that is not listed would be read from .env and silently left unused."""
    passed = re.findall(r"^ +RENALCAST_(\w+):", COMPOSE.read_text(), re.MULTILINE)
    assert {name.lower() for name in passed} == set(Settings.model_fields) - {"no_auth"}
