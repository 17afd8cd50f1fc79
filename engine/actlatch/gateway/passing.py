"""What passes through unjudged: resources, prompts, completions, and news that they changed."""

from functools import partial
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import event_from_wire
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from actlatch.gateway.upstream import Upstream

_PAGE = types.PaginatedRequestParams

# For each capability, its methods with the types of their parameters and results.
_METHODS: dict[str, dict[str, tuple[type[types.RequestParams], type[types.Result]]]] = {
    "resources": {
        "resources/list": (_PAGE, types.ListResourcesResult),
        "resources/templates/list": (_PAGE, types.ListResourceTemplatesResult),
        "resources/read": (types.ReadResourceRequestParams, types.ReadResourceResult),
    },
    "subscribe": {
        "resources/subscribe": (types.SubscribeRequestParams, types.EmptyResult),
        "resources/unsubscribe": (types.UnsubscribeRequestParams, types.EmptyResult),
    },
    "prompts": {
        "prompts/list": (_PAGE, types.ListPromptsResult),
        "prompts/get": (types.GetPromptRequestParams, types.GetPromptResult),
    },
    "completions": {"completion/complete": (types.CompleteRequestParams, types.CompleteResult)},
}


class Passing:
    def __init__(self, server: Server[Any], upstream: Upstream) -> None:
        self._upstream = upstream
        # A host on a protocol version with a handshake is told of changes without asking. A host on
        # a newer version must ask to listen.
        self._host: ServerSession | None = None
        self._bus = InMemorySubscriptionBus()
        offers = upstream.offers
        offered = {name: getattr(offers, name, None) is not None for name in _METHODS}
        offered["subscribe"] = bool(offers.resources and offers.resources.subscribe)
        for capability, methods in _METHODS.items():
            for method, (parameters, result) in methods.items() if offered[capability] else ():
                server.add_request_handler(method, parameters, partial(self._forward, result))
        listen = ListenHandler(self._bus)
        server.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, listen
        )
        upstream.on_notice = self._tell

    def remember(self, context: ServerRequestContext[Any]) -> None:
        if context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._host = context.session

    async def _forward(
        self, result: type[types.Result], context: ServerRequestContext[Any], given: Any
    ) -> types.Result:
        self.remember(context)
        # `_meta` belongs to the host's connection, whose protocol may not be the server's.
        params = given.model_dump(by_alias=True, mode="json", exclude_none=True, exclude={"meta"})
        request = types.Request[dict[str, Any], str](method=context.method, params=params)
        return await self._upstream.session.send_request(request, result)

    async def _tell(self, notice: types.ServerNotification) -> None:
        params = notice.model_dump(by_alias=True, mode="json").get("params")
        if event := event_from_wire(notice.method, params):
            await self._bus.publish(event)
            if self._host is not None:
                await self._host.send_notification(notice)
