"""The API's messages name its fields. The page and the cards use a clinician's words.

Every rewording is here. The page is sent them, and applies them in `static/picture/wording.js`.
"""

import re
from collections.abc import Iterable, Mapping

from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.vocabulary import Vocabulary

# A pattern that Python and JavaScript read alike, and the plain text to put in its place.
Rewording = tuple[str, str]

# How the one assumption that a card has room for begins.
WEIGHT_ASSUMED = "Weight"

REWORDINGS: list[Rewording] = [
    (r" \([\w.]+\[\d+\][^()]*\)", ""),
    (r" \((effectiveDateTime|dataAbsentReason)\)(; issued is only its release)?", ""),
    (r" \(by default, now\)", ""),
    (r"\bas_of\b", "“now”"),
    (r"; see ignored", ""),
    (r"it sets treatments_known_since", "results before it inform the baseline only"),
    (r"history\.treatments_known_since", "“Dialysed at unknown times before”"),
    (r"for no treatment give treatments: \[\]", "for no treatment, remove it"),
    (r"start, or null while it is running", "the start"),
    (r"give null for a treatment still running", "say so if it is still running"),
    (r", without quotes", ""),
    (r"give an ISO 8601 time with an offset, such as \S+Z", "give a date and a time"),
    (r"duration_hours, which must be a number", "the treatment, which needs an end"),
    (r"raise repeat_every_hours", "repeat it less often"),
    (r"patient\.weight_kg", "the patient's weight"),
    (r"no_dialysis was stated", "No dialysis was stated"),
    (r"a modifierExtension", "a local annotation"),
    (r"A Procedure with", "A procedure with"),
    (r"An Observation with", "A result with"),
    (r"add its code to the site's code table", "ask your EHR team to add its code"),
    (r"urine_output", "urine output"),
    (r"\bbun\b", "BUN"),
    (r"\bihd lasts", "IHD lasts"),
]


def reworded(message: str, rewordings: Iterable[Rewording] = REWORDINGS) -> str:
    for pattern, plain in rewordings:
        message = re.sub(pattern, plain.replace("\\", r"\\"), message)
    return message


def plan_rewordings(titles: Mapping[str, str]) -> list[Rewording]:
    """For an answer with the default plans. The note that lists their old names goes."""
    quoted = [(re.escape(f'"{name}"'), f'"{title}"') for name, title in titles.items()]
    return [*quoted, (r"^No plans were given.*", "")]


def plan_titles(vocabulary: Vocabulary) -> dict[str, str]:
    """What to call each plan that the API makes up for a request with none."""
    what = "dialysis" if about_kidneys(vocabulary) else "treatment"
    titles = {"none": f"no {what}", "stop": f"stop {what}", "continue": f"continue {what}"}
    return titles | {
        f"{name} now": f"{short_name(name, kind.label)} now"
        for name, kind in vocabulary.treatments.items()
    }


def short_name(kind: str, label: str) -> str:
    is_abbreviation = len(kind) <= 4 and kind != label
    return kind.upper() if is_abbreviation else label
