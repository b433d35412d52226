"""What can be varied: the patients and habits of a ward, and the doctors who work on it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

MAX_STAYS = 200_000


@dataclass(frozen=True, slots=True)
class WardProfile:
    """Shares are of all stays. Other figures are medians, around which patients vary."""

    quiet_share: float
    chronic_share: float
    esrd_share: float
    oliguric_share: float
    age_years: float
    weight_kg: float
    generation_mg_kg_day: float
    water_l_kg: float
    injury_hours: float
    recovery_hours: float
    never_recovers_share: float
    dialyser_efficiency: float
    effluent_ml_kg_h: float
    blood_flow_ml_min: float
    # Of the starts outside ESRD: ihd, sled, crrt.
    kind_shares: tuple[float, float, float]
    hourly_urine_share: float
    creatinine_noise: float
    creatinine_decimals: int


WARDS = {
    "general": WardProfile(
        quiet_share=0.2,
        chronic_share=0.07,
        esrd_share=0.08,
        oliguric_share=0.6,
        age_years=64,
        weight_kg=79,
        generation_mg_kg_day=13,
        water_l_kg=0.6,
        injury_hours=80,
        recovery_hours=60,
        never_recovers_share=0.15,
        dialyser_efficiency=1.0,
        effluent_ml_kg_h=25,
        blood_flow_ml_min=300,
        kind_shares=(0.35, 0.1, 0.55),
        hourly_urine_share=0.6,
        creatinine_noise=0.035,
        creatinine_decimals=1,
    ),
    # Young, muscular and catabolic; short, sharp injuries that seldom stop the urine; filters
    # that deliver less than is prescribed; a more precise assay.
    "trauma": WardProfile(
        quiet_share=0.1,
        chronic_share=0.02,
        esrd_share=0.02,
        oliguric_share=0.3,
        age_years=42,
        weight_kg=86,
        generation_mg_kg_day=17,
        water_l_kg=0.62,
        injury_hours=50,
        recovery_hours=30,
        never_recovers_share=0.04,
        dialyser_efficiency=0.68,
        effluent_ml_kg_h=30,
        blood_flow_ml_min=250,
        kind_shares=(0.15, 0.3, 0.55),
        hourly_urine_share=0.85,
        creatinine_noise=0.02,
        creatinine_decimals=2,
    ),
}


class Settings(BaseModel):
    """`stays`, `seed` and `ward` fix the patients and all noise, whatever the other fields are."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    stays: Annotated[int, Field(ge=1, le=MAX_STAYS)] = 300
    seed: Annotated[int, Field(ge=0)] = 0
    ward: str = "general"
    # Multiplies the hazard of starting dialysis, and divides that of stopping it.
    eagerness: Annotated[float, Field(ge=0, le=100)] = 1.0
    # Log hazard ratio of starting (and minus that of stopping) per sd of an unrecorded sickness.
    confounding: Annotated[float, Field(ge=-5, le=5)] = 0.0
    # Measured creatinine is this fraction too high.
    assay_shift: Annotated[float, Field(ge=-0.9, le=2)] = 0.0

    @field_validator("ward")
    @classmethod
    def _known_ward(cls, ward: str) -> str:
        if ward not in WARDS:
            raise ValueError(f"must be one of {', '.join(WARDS)}")
        return ward

    @property
    def profile(self) -> WardProfile:
        return WARDS[self.ward]
