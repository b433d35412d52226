"""Small cohort folders, written from text."""

import gzip
from pathlib import Path

import pytest

from renalcast.cohorts.read import read_cohort
from tests.builders import KIDNEY

PATIENTS = "patient_id,age_years,sex,weight_kg\na,64,male,80\nb,71.5,female,\n"
MEASUREMENTS = """patient_id,time_h,signal,value,unit
a,1.5,creatinine,2.4,mg/dL
a,300,creatinine,3.1,mg/dL
a,2,potassium,5.1,mmol/L
b,-3,creatinine,0.9,mg/dL
"""
TREATMENTS = "patient_id,kind,start_h,end_h\na,ihd,10,14\n"
HEADER = "patient_id,time_h,signal,value,unit\n"


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = text if isinstance(text, bytes) else text.encode()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


def cohort_folder(folder, mapping=None, **tables):
    tables = {"patients": PATIENTS, "measurements": MEASUREMENTS, "treatments": TREATMENTS} | tables
    files = {f"{name}.csv": text for name, text in tables.items() if text is not None}
    return write_files(folder, files | ({"mapping.toml": mapping} if mapping else {}))


def read(folder, mapping=None, **tables):
    return read_cohort(cohort_folder(folder, mapping, **tables), KIDNEY)


def open_data(name):
    path = Path(__file__).parents[3] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the open ICU data is not in {path}")
    return path
