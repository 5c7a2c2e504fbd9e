"""The base class for data from outside the process."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from isoface.errors import IsofaceError


class ValidatedModel(BaseModel):
    """A frozen model that raises IsofaceError if a field is invalid, missing or unknown."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first_error = error.errors()[0]
            field = str(next(iter(first_error["loc"]), ""))[:40]
            field_names = ", ".join(type(self).model_fields) or "no fields"
            raise IsofaceError(
                f"The field {field!r} is invalid ({first_error['msg']}); "
                f"this message accepts {field_names}."
            ) from None
