"""`--pass`: the server's questions for the host, in either of the protocol's two ways."""

import secrets
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.shared.exceptions import MCPError

from actlatch.gateway.host import Ask
from actlatch.model.text import printable

R = TypeVar("R")

_FEATURES = {
    "elicitation/create": "elicitation",
    "roots/list": "roots",
    "sampling/createMessage": "sampling",
}
_MOST_ROUNDS = 50
_POLL_S = 0.2
_FROM_SERVER = "This question is from the tool's server. It is no approval of actlatch's."


class Unanswered(MCPError):
    """The server needs input that it did not get."""

    def __init__(self, message: str) -> None:
        super().__init__(types.INVALID_REQUEST, message)


class Questions:
    """Hands on the questions of the features in `passed`."""

    def __init__(self, passed: Collection[str] = (), ask: Ask | None = None) -> None:
        self.passed, self._ask = passed, ask
        # One for each tool call in flight, by the event loop's clock.
        self.deadlines: list[float] = []

    def callbacks(self) -> dict[str, Any]:
        """The arguments of a session, which offers the server each feature that has a callback."""

        async def elicit(_context: object, params: types.ElicitRequestParams) -> object:
            answer = await self._answer(types.ElicitRequest(params=params))
            # An error would make the tool fail, and that would leave its action unknown.
            return answer or types.ElicitResult(action="cancel")

        async def sample(_context: object, params: types.CreateMessageRequestParams) -> object:
            answer = await self._answer(types.CreateMessageRequest(params=params))
            return answer or types.ErrorData(
                code=types.INVALID_REQUEST, message="The client gave no sample"
            )

        async def list_roots(_context: object) -> object:
            return await self._answer(types.ListRootsRequest()) or types.ErrorData(
                code=types.METHOD_NOT_FOUND, message="The client gave no roots"
            )

        by_feature = {
            "elicitation": ("elicitation_callback", elicit),
            "sampling": ("sampling_callback", sample),
            "roots": ("list_roots_callback", list_roots),
            "logging": ("log_level", "debug"),
        }
        return dict(by_feature[feature] for feature in self.passed)

    async def completed(
        self,
        send: Callable[..., Awaitable[R | types.InputRequiredResult]],
        ask: Ask,
        deadline: float,
    ) -> R:
        """`send` a request, and again with the answers for as long as the server asks for that."""
        result = await send(input_responses=None, request_state=None)
        for _ in range(_MOST_ROUNDS):
            if not isinstance(result, types.InputRequiredResult):
                return result
            asked = result.input_requests or {}
            if missing := {_FEATURES[each.method] for each in asked.values()} - {*self.passed}:
                raise Unanswered(
                    "The tool needs input from the client, which it gets only if the user starts "
                    f"the gateway with --pass {','.join(sorted(missing))}."
                )
            answers = {}
            for key, request in asked.items():
                if (answer := await _answer_by(deadline, ask, request)) is None:
                    raise Unanswered("The tool asked the client a question, and got no answer.")
                answers[key] = answer
            if not asked:
                await anyio.sleep(_POLL_S)
            result = await send(input_responses=answers or None, request_state=result.request_state)
        raise Unanswered("The tool does not stop asking for input.")

    async def _answer(self, request: types.InputRequest) -> types.InputResponse | None:
        """An older server does not say which call asks, so the latest deadline counts."""
        deadline = max(self.deadlines, default=float("inf"))
        return await _answer_by(deadline, self._ask, request) if self._ask else None


async def _answer_by(
    deadline: float, ask: Ask, request: types.InputRequest
) -> types.InputResponse | None:
    with anyio.CancelScope(deadline=deadline):
        return await ask(_quoted(request))
    return None


def _quoted(request: types.InputRequest) -> types.InputRequest:
    """Mark each line of an elicitation as the server's, so that it cannot pose as an approval."""
    if not isinstance(request, types.ElicitRequest):
        return request
    params = request.params
    lines = [_FROM_SERVER, *(f"> {printable(line)}" for line in params.message.splitlines())]
    changes: dict[str, Any] = {"message": "\n".join(lines)}
    if isinstance(params, types.ElicitRequestURLParams) and params.elicitation_id is None:
        # The older protocol requires one, and the newer has none.
        changes["elicitation_id"] = secrets.token_hex(16)
    return types.ElicitRequest(params=params.model_copy(update=changes))
