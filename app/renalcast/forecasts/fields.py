"""The strict building blocks of a request, and plain words for what is wrong with one."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic.functional_validators import BeforeValidator
from pydantic_core import ErrorDetails

from renalcast.errors import InvalidRequest

_ISO_TIME = re.compile(
    r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d(:?\d\d([.,]\d{1,12})?)?(Z|[+-]\d\d(:?[0-5]\d)?)", re.ASCII
)


def _read_time(value: object) -> datetime:
    """Pydantic's own parser would read "20260301" and bare numbers as epoch times."""
    text = value.isoformat() if isinstance(value, datetime) else value
    if not isinstance(text, str) or not _ISO_TIME.fullmatch(text := text.upper()):
        raise ValueError("give an ISO 8601 time with an offset, such as 2026-03-04T08:00:00Z")
    try:
        time = datetime.fromisoformat(text)
        if time.year in (1, 9999):
            time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("is not a time on the calendar; check the date and the offset") from None
    return time


Time = Annotated[
    datetime, BeforeValidator(_read_time), WithJsonSchema({"type": "string", "format": "date-time"})
]
# The bound keeps sums and conversions finite.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e15, le=1e15)]
Positive = Annotated[Number, Field(gt=0)]
Flag = Annotated[bool, Field(strict=True)]
# Postgres cannot store a NUL. Checking the pattern also refuses lone surrogates.
Text = Annotated[str, Field(strict=True, max_length=200, pattern=r"^[^\x00]*$")]
Name = Annotated[Text, Field(min_length=1)]


class Strict(BaseModel):
    """Unknown fields are refused, so that a typo cannot change what a request means."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


Body = TypeVar("Body", bound=BaseModel)

_MAX_PROBLEMS = 3
# Reading a fault costs far more than finding it.
_MAX_PROBLEMS_READ = 1_000
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_ -]{0,39}")
_FIXES_FOR_MISSING = {
    "treatments": "is required; give [] for no treatment, since unknown is not none",
    "end": "is required; give null for a treatment still running at as_of",
}
_PROBLEMS = {
    "missing": "is required",
    "extra_forbidden": "is not a known field; check its spelling",
    "finite_number": "must be a finite number",
    "float_type": "must be a number, without quotes",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
    "list_type": "must be a list",
    "string_pattern_mismatch": "must not hold a NUL character",
    "string_unicode": "must be valid Unicode text",
    "too_long": "holds more than the limit of {max_length} items",
    "too_short": "must not be empty; leave it out for the default",
    "json_invalid": "is not valid JSON in UTF-8 ({error})",
    "value_error": "{error}",
}


def parse_body(model: type[Body], data: bytes | str | dict[str, Any]) -> Body:
    """Validate JSON text or its parsed form, or raise `InvalidRequest` naming the field."""
    try:
        if isinstance(data, bytes):
            return model.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
        if isinstance(data, str):
            return model.model_validate_json(data)
        return model.model_validate(data)
    except ValidationError as error:
        if error.error_count() > _MAX_PROBLEMS_READ:
            problem = f"has over {_MAX_PROBLEMS_READ:,} faults, most likely unknown fields."
            raise InvalidRequest("body", problem) from None
        details = error.errors(include_url=False, include_input=False)
    # A misspelt field is both unknown and missing. What is missing says more, so it leads.
    details.sort(key=lambda detail: detail["type"] == "extra_forbidden")
    first, *others = details[:_MAX_PROBLEMS]
    also = "".join(f". Also {_path(detail)}: {_problem(detail)}" for detail in others)
    raise InvalidRequest(_path(first), _problem(first) + also)


def _path(detail: ErrorDetails) -> str:
    path = ""
    for part in detail["loc"]:
        if isinstance(part, int):
            path += f"[{part}]"
        elif not part.startswith(("<", "[")):  # These mark a union's branch or a mapping's key.
            # An unknown key is the caller's own text, and may be anything.
            path += f".{part}" if _FIELD_NAME.fullmatch(part) else ".?"
    return path.removeprefix(".") or "body"


def _problem(detail: ErrorDetails) -> str:
    if detail["type"] == "missing" and detail["loc"][-1] in _FIXES_FOR_MISSING:
        return _FIXES_FOR_MISSING[str(detail["loc"][-1])]
    if detail["type"] in _PROBLEMS:
        return _PROBLEMS[detail["type"]].format_map(detail.get("ctx", {}))
    return re.sub(r"^\w+ should", "must", detail["msg"])
