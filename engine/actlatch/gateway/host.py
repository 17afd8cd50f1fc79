"""Putting a question to the host in the middle of one of its requests.

A host on a protocol version with a handshake is simply sent a request. A newer one takes none: its
own request is answered `input_required`, and it makes that again with the answer. The work goes on
in a task meanwhile, and the request state is a random name for that task, which works once. An
answer therefore counts only for a question that this process really asked.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

R = TypeVar("R")
Context = ServerRequestContext[Any]
# Gives None if the host cannot answer. The caller sets the deadline.
Ask = Callable[[types.InputRequest], Awaitable[types.InputResponse | None]]

_ANSWERS: dict[str, Any] = {
    "elicitation/create": types.ElicitResult,
    "roots/list": types.ListRootsResult,
    "sampling/createMessage": types.CreateMessageResult,
}
_KEY = "actlatch"
# How long a request is remembered after a question, for the host to come back to it.
_RETURN_S = 3600
_STALE = (
    "This requestState is used up, too old, or from another request, so the answer was ignored. "
    "Make the same call again without it, to learn where the action stands."
)


class _Question(NamedTuple):
    request: types.InputRequest
    answer: asyncio.Future[types.InputResponse | None]


class HostRequest(Generic[R]):
    """One request of the host's, across all the times that it is made again."""

    def __init__(self, host: "Host", context: Context) -> None:
        self._host, self.context, self.subject = host, context, _subject(context)
        self.questions: list[_Question] = []
        self.task: asyncio.Task[R] | None = None

    async def ask(self, request: types.InputRequest) -> types.InputResponse | None:
        context = self.context
        if _has_handshake(context):
            return await _send(context.session, request, context.request_id)
        return await self._host.queue(self.questions, request)

    async def report_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        if self in self._host.open:
            await self.context.session.report_progress(progress, total, message)


class Host:
    """`session` is that of a host with a handshake. `open` has the requests that await a result."""

    def __init__(self) -> None:
        self.session: ServerSession | None = None
        self.open: list[HostRequest[Any]] = []
        # Questions of the server's that belong to no request. Any request can carry them.
        self._loose: list[_Question] = []
        self._away: dict[str, tuple[HostRequest[Any], _Question]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()

    def remember(self, context: Context) -> None:
        if _has_handshake(context):
            self.session = context.session
            self._wake()

    async def ask(self, request: types.InputRequest) -> types.InputResponse | None:
        """Ask outside any request. A server may ask for roots before the host has connected."""
        if self.session is None:
            answer = await self.queue(self._loose, request)
            if self.session is None:
                return answer
        return await _send(self.session, request, None)

    async def queue(
        self, questions: list[_Question], request: types.InputRequest
    ) -> types.InputResponse | None:
        """Wait for a request to carry the question, and for its answer."""
        question = _Question(request, asyncio.get_running_loop().create_future())
        questions.append(question)
        self._wake()
        return await question.answer

    async def serve(
        self,
        context: Context,
        given: types.InputResponseRequestParams,
        work: Callable[[HostRequest[R]], Coroutine[Any, Any, R]],
    ) -> R | types.InputRequiredResult:
        """Run `work`, or resume the run that `given` answers, up to its result or a question."""
        self.remember(context)
        request: HostRequest[R] = HostRequest(self, context)
        if given.request_state is not None and not _has_handshake(context):
            request = self._resume(context, given.request_state, given.input_responses or {})
        self.open.append(request)
        try:
            while not (request.task and request.task.done()):
                if question := self._next_question(request):
                    return self._put(request, question)
                if request.task is None:
                    request.task = asyncio.create_task(work(request))
                    self._tasks.add(request.task)
                    request.task.add_done_callback(self._ended)
                await self._changed.wait()
            return request.task.result()
        except asyncio.CancelledError:
            await _cancel_once({request.task} if request.task else set())
            raise
        finally:
            self.open.remove(request)

    async def close(self) -> None:
        """End the work that still waits for an answer, so that it stores where it stands."""
        await _cancel_once(set(self._tasks))

    def _next_question(self, request: HostRequest[Any]) -> _Question | None:
        for questions in (request.questions, self._loose):
            while questions:
                question = questions.pop(0)
                if question.answer.done():
                    continue
                if _can_answer(request.context.session, question.request):
                    return question
                question.answer.set_result(None)
        return None

    def _put(self, request: HostRequest[Any], question: _Question) -> types.InputRequiredResult:
        state = secrets.token_urlsafe(32)
        self._away[state] = request, question
        asyncio.get_running_loop().call_later(_RETURN_S, self._away.pop, state, None)
        return types.InputRequiredResult(
            input_requests={_KEY: question.request}, request_state=state
        )

    def _resume(
        self, context: Context, state: str, answers: types.InputResponses
    ) -> HostRequest[Any]:
        if state not in self._away or self._away[state][0].subject != _subject(context):
            raise MCPError(types.INVALID_PARAMS, _STALE)
        request, question = self._away.pop(state)
        request.context, answer = context, answers.get(_KEY)
        if not question.answer.done():
            fits = isinstance(answer, _ANSWERS[question.request.method])
            question.answer.set_result(answer if fits else None)
        return request

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._wake()

    def _wake(self) -> None:
        # A host with a handshake is asked directly. See `ask`.
        while self.session is not None and self._loose:
            if not (answer := self._loose.pop().answer).done():
                answer.set_result(None)
        self._changed.set()
        self._changed = asyncio.Event()


def _has_handshake(context: Context) -> bool:
    return context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS


def _subject(context: Context) -> list[object]:
    params = context.params or {}
    return [context.method, params.get("name"), params.get("uri"), params.get("arguments") or {}]


def _can_answer(session: ServerSession, request: types.InputRequest) -> bool:
    can = session.client_capabilities or types.ClientCapabilities()
    if isinstance(request, types.ListRootsRequest):
        return can.roots is not None
    if isinstance(request, types.CreateMessageRequest):
        return can.sampling is not None
    if can.elicitation is None:
        return False
    if request.params.mode == "url":
        return can.elicitation.url is not None
    # A host that names no mode has forms.
    return can.elicitation.form is not None or can.elicitation.url is None


async def _send(
    session: ServerSession, request: types.InputRequest, related: types.RequestId | None
) -> types.InputResponse | None:
    if _can_answer(session, request):
        about = ServerMessageMetadata(related_request_id=related)
        with suppress(MCPError, ValueError):
            answer: types.InputResponse = await session.send_request(
                request, _ANSWERS[request.method], metadata=about
            )
            return answer
    return None


async def _cancel_once(tasks: set[asyncio.Task[Any]]) -> None:
    """The SDK cancels at every await, which would also stop the engine from storing the cancel."""
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    if tasks:
        with anyio.CancelScope(shield=True):
            await asyncio.wait(tasks)
