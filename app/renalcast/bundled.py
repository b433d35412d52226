"""Where `models/` and `migrations/` are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

MODELS_DIR = _ROOT / "models"
RECIPES_DIR = MODELS_DIR / "recipes"
MIGRATIONS_DIR = _ROOT / "migrations"
