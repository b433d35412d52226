"""The one family of expected failures. Each door translates it for its own callers."""


class RenalcastError(Exception):
    """A failure the caller can act on. The message names the cause and the fix."""

    code = "error"


class InvalidRequest(RenalcastError):
    """The content of a request is refused. The message never repeats a patient's values."""

    code = "invalid-request"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem


class InvalidCohort(RenalcastError):
    code = "invalid-cohort"


class InvalidRecipe(RenalcastError):
    code = "invalid-recipe"


class InvalidCheckpoint(RenalcastError):
    code = "invalid-checkpoint"
