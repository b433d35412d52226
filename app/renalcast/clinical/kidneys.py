"""What the rules about kidneys share. Other models never meet those rules."""

from renalcast.clinical.vocabulary import Vocabulary

CREATININE = "creatinine"
URINE = "urine_output"
POTASSIUM = "potassium"
BICARBONATE = "bicarbonate"

TYPICAL_WEIGHT_KG = 80.0
TYPICAL_AGE_YEARS = 65.0


def about_kidneys(vocabulary: Vocabulary) -> bool:
    """Whether the model forecasts creatinine in mg/dL, the unit that the rules are written in."""
    return vocabulary.main_signal == CREATININE and vocabulary.signals[CREATININE].unit == "mg/dL"
