"""The `requires` of an operation: the steps of a job that must be confirmed before it."""

from functools import cached_property

import attrs

from actlatch.model.errors import RequestError
from actlatch.model.request import Request, check_name
from actlatch.model.template import REQUEST_FIELD, request_field, split
from actlatch.model.text import printable
from actlatch.policy.keys import key
from actlatch.policy.reading import BadKey


@attrs.frozen(kw_only=True)
class Requirement:
    """An action of `operation` must be confirmed, under the id that the template `id` gives."""

    operation: str = attrs.field(metadata=key(about="The operation of the earlier step."))
    id: str = attrs.field(
        metadata=key(about="Its id. {payload.NAME}, {target} and {id} are this request's.")
    )

    def __attrs_post_init__(self) -> None:
        try:
            check_name("id", self.id)
            pieces = self.pieces
        except RequestError as error:
            raise BadKey("id", f"cannot be used: {error}") from None
        except ValueError:
            raise BadKey(
                "id",
                "has a brace that nothing fills. Use {payload.NAME}, {target} or {id}, "
                "and {{ or }} for a brace itself",
            ) from None
        if pieces == (("", "id"), ("", None)):
            raise BadKey("id", "is the request's own id, so it would wait for itself")

    @cached_property
    def pieces(self) -> tuple[tuple[str, str | None], ...]:
        """Each run of plain text in `id`, with the field after it."""
        return tuple((text, name and name.strip()) for text, name in split(self.id, REQUEST_FIELD))

    @property
    def payload_fields(self) -> tuple[str, ...]:
        """The payload's fields that `id` reads."""
        names = (name for _, name in self.pieces if name and name.startswith("payload."))
        return tuple(dict.fromkeys(name.removeprefix("payload.") for name in names))

    def id_for(self, request: Request) -> str:
        """The id of the step that `request` waits for. Raises `RequestError` if there is none."""
        try:
            id = "".join(
                text + (request_field(request, name) if name else "") for text, name in self.pieces
            )
            check_name("id", id)
        except RequestError as error:
            step = printable(self.operation, 200)
            raise RequestError(f"the {step} that it requires has no id, since {error}") from None
        return id

    def __str__(self) -> str:
        return f"{self.operation} ({self.id})"
