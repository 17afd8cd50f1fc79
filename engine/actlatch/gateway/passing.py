"""What passes through unjudged: resources, prompts, completions, logs, and news of changes."""

import math
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, get_args

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import event_from_wire, event_to_notification
from pydantic import TypeAdapter

from actlatch.gateway.host import Context, Host, HostRequest
from actlatch.gateway.upstream import Upstream, trace_of

_PAGE = types.PaginatedRequestParams
_LEVELS: Sequence[object] = get_args(types.LoggingLevel)

# For each capability, its methods with the types of their parameters and results.
_METHODS: dict[str, dict[str, tuple[type[types.RequestParams], Any]]] = {
    "resources": {
        "resources/list": (_PAGE, types.ListResourcesResult),
        "resources/templates/list": (_PAGE, types.ListResourceTemplatesResult),
        "resources/read": (types.ReadResourceRequestParams, types.ReadResourceResult),
    },
    "prompts": {
        "prompts/list": (_PAGE, types.ListPromptsResult),
        "prompts/get": (types.GetPromptRequestParams, types.GetPromptResult),
    },
    "completions": {"completion/complete": (types.CompleteRequestParams, types.CompleteResult)},
}


class Passing:
    """A host with a handshake is told of changes without asking. A newer one must ask to listen."""

    def __init__(self, server: Server[Any], upstream: Upstream, host: Host) -> None:
        self._upstream, self._host = upstream, host
        self._bus = InMemorySubscriptionBus()
        self._stream = ListenHandler(self._bus)
        self._level: object = "debug"
        offers, on_request = upstream.offers, server.add_request_handler
        for capability, methods in _METHODS.items():
            if getattr(offers, capability) is not None:
                for method, (parameters, result) in methods.items():
                    answer: TypeAdapter[Any] = TypeAdapter(result | types.InputRequiredResult)
                    on_request(method, parameters, partial(self._forward, answer))
        self._can_subscribe = bool(offers.resources and offers.resources.subscribe)
        if self._can_subscribe:
            on_request("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
            on_request("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)
        on_request("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        if "logging" in upstream.questions.passed:
            on_request("logging/setLevel", types.SetLevelRequestParams, self._set_level)
        for method, handler in (
            ("notifications/initialized", self._greeted),
            ("notifications/roots/list_changed", self._roots_changed),
        ):
            server.add_notification_handler(method, types.NotificationParams, handler)
        upstream.on_notice = self._tell

    async def _forward(self, answer: TypeAdapter[Any], context: Context, given: Any) -> Any:
        # These belong to the host's connection, whose protocol may not be the server's.
        own = {"meta", "input_responses", "request_state"}
        params = given.model_dump(by_alias=True, mode="json", exclude_none=True, exclude=own)
        params["_meta"] = trace_of(context.meta)

        async def send(**answers: Any) -> Any:
            more = types.InputResponseRequestParams(**answers)
            request = types.Request[dict[str, Any], str](
                method=context.method,
                params=params | more.model_dump(by_alias=True, mode="json", exclude_none=True),
            )
            return await self._upstream.session.send_request(request, answer)

        async def work(request: HostRequest[Any]) -> Any:
            await self._upstream.reach()
            return await self._upstream.questions.completed(send, request.ask, math.inf)

        if isinstance(given, types.InputResponseRequestParams):
            return await self._host.serve(context, given, work)
        await self._upstream.reach()
        return await send()

    async def _subscribe(self, _context: Context, given: Any) -> types.EmptyResult:
        await self._upstream.subscribe(given.uri)
        return types.EmptyResult()

    async def _unsubscribe(self, _context: Context, given: Any) -> types.EmptyResult:
        await self._upstream.unsubscribe(given.uri, for_all=True)
        return types.EmptyResult()

    async def _listen(
        self, context: Context, given: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        wanted, granted = given.notifications, []
        async with AsyncExitStack() as stack:
            for uri in (wanted.resource_subscriptions or ()) if self._can_subscribe else ():
                with suppress(MCPError):
                    await self._upstream.subscribe(uri)
                    stack.push_async_callback(self._stop_watching, uri)
                    granted.append(uri)
            wanted.resource_subscriptions = granted
            return await self._stream(context, given)

    async def _stop_watching(self, uri: str) -> None:
        with anyio.move_on_after(1, shield=True), suppress(MCPError):
            await self._upstream.unsubscribe(uri)

    async def _set_level(self, _context: Context, given: Any) -> types.EmptyResult:
        self._level = given.level
        await self._upstream.set_log_level(given.level)
        return types.EmptyResult()

    async def _greeted(self, context: Context, _given: object) -> None:
        self._host.remember(context)

    async def _roots_changed(self, _context: Context, _given: object) -> None:
        if "roots" in self._upstream.questions.passed and not self._upstream.is_modern:
            await self._upstream.session.send_notification(types.RootsListChangedNotification())

    async def _tell(self, notice: types.ServerNotification) -> None:
        passed, session = self._upstream.questions.passed, self._host.session
        eliciting = session if "elicitation" in passed else None
        params = notice.model_dump(by_alias=True, mode="json").get("params")
        if event := event_from_wire(notice.method, params):
            await self._bus.publish(event)
            if session is not None:
                await session.send_notification(event_to_notification(event, {}))
        elif isinstance(notice, types.LoggingMessageNotification) and "logging" in passed:
            await self._log(notice)
        elif isinstance(notice, types.ElicitCompleteNotification) and eliciting:
            await eliciting.send_notification(notice)

    async def _log(self, notice: types.LoggingMessageNotification) -> None:
        wanted = _LEVELS[: _LEVELS.index(notice.params.level) + 1]
        if self._host.session is not None:
            if self._level in wanted:
                await self._host.session.send_notification(notice)
            return
        # A newer host hears logs only during a request that asked for them.
        for context in [request.context for request in self._host.open]:
            if (context.meta or {}).get(types.LOG_LEVEL_META_KEY) in wanted:
                await context.session.send_notification(notice, context.request_id)
                return
