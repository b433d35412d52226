"""The clinician's page: its static files, its synthetic patients, and its picture as a file."""

from pathlib import Path

STATIC_DIR = Path(__file__).parent / "static"
