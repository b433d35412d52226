"""What an EHR sends. Vendors add fields of their own, so unknown ones are passed over."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from renalcast.forecasts.fields import Name, Time

Hook = Literal["patient-view", "order-select", "order-sign"]

MAX_FEEDBACK = 1000

# It becomes part of a URL, so it must not be able to climb or extend the path.
FhirId = Annotated[str, Field(pattern=r"^\.*[A-Za-z0-9_-][A-Za-z0-9._-]*$", max_length=200)]


class _Sent(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, hide_input_in_errors=True)


class Context(_Sent):
    patient_id: FhirId
    draft_orders: dict[str, Any] | None = None
    selections: list[str] | None = None


class FhirAuthorization(_Sent):
    access_token: str = Field(alias="access_token", pattern=r"^[!-~]+$", repr=False)


class Extension(_Sent):
    as_of: Time | None = Field(None, alias="as_of")
    model: Name | None = None


class HookCall(_Sent):
    hook: Hook
    hook_instance: Name
    context: Context
    prefetch: dict[str, Any] | None = None
    fhir_server: str | None = None
    fhir_authorization: FhirAuthorization | None = None
    extension: Extension | None = None

    @model_validator(mode="after")
    def _has_what_its_hook_needs(self) -> Self:
        if self.hook != "patient-view" and self.context.draft_orders is None:
            raise ValueError(f"context.draftOrders is required for {self.hook}")
        if self.hook == "order-select" and self.context.selections is None:
            raise ValueError("context.selections is required for order-select")
        return self


class Coding(_Sent):
    system: Name | None = None
    code: Name | None = None


class OverrideReason(_Sent):
    reason: Coding | None = None
    user_comment: Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")] | None = None


class AcceptedSuggestion(_Sent):
    id: Name


class CardFeedback(_Sent):
    card: Name
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Time
    # The cards suggest nothing, so an EHR may accept one without naming a suggestion.
    accepted_suggestions: list[AcceptedSuggestion] = Field([], max_length=100)
    override_reason: OverrideReason | None = None


class FeedbackCall(_Sent):
    feedback: list[CardFeedback] = Field(min_length=1, max_length=MAX_FEEDBACK, fail_fast=True)
