"""Which code serves an operation, in the engine's mode."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import attrs

from actlatch.adapters import registry
from actlatch.adapters.mock import ForgetfulMock, MockAdapter
from actlatch.adapters.mock.adapter import takes_mock_result
from actlatch.adapters.mock.results import returning
from actlatch.adapters.spec import Composed
from actlatch.model.errors import PolicyError
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.schema.check import SchemaCheck, compile_schema
from actlatch.policy.variables import UnsetVariable, expand
from actlatch.run.route import Route
from actlatch.run.validation import check_adapter
from actlatch.store.base import Transaction

Method = Callable[..., Any]


@attrs.frozen(kw_only=True)
class Binding:
    """An operation and its adapter's methods. A method that the mode forbids is None.

    For a decorated function, `caller` is its name, and `revivable` says whether the payload alone
    would give the same call again.

    `identity` is fingerprinted in place of the payload, where that alone does not tell one call
    from another. It is never stored. `older_identities` gives what an older release may have
    fingerprinted for the same call.

    `route` says where and how the operation's requests go. `from_store` marks a
    request that was made from a held payload, and `approved_for` is the digest of the only
    destination that it may go to.

    `from_kept_payload` marks one that `keep_payload` kept. `carries_key` is false for an adapter
    that does not pass the attempt's key on.

    `compose` reads the templates and files of a request. A run calls it once, and goes on with a
    binding whose `contents` identifies what was read, and whose `submit` sends that.

    With `replays_any_payload`, a stored action answers for the request whatever its payload, unless
    it is released. `precondition` is judged in the claim's transaction. If it is false, the run
    stores nothing and raises `PreconditionUnmet`.
    """

    operation: Operation | None = None
    check_schema: SchemaCheck | None = None
    adapter_name: str | None = None
    caller: str | None = None
    revivable: bool = True
    identity: Mapping[str, Any] | None = attrs.field(default=None, repr=False)
    older_identities: Callable[[], Iterable[Mapping[str, Any]]] = tuple
    # Why no id or target could be made for a decorated call. The call is denied with this text.
    fault: str | None = None
    from_store: bool = False
    from_kept_payload: bool = False
    route: Route = attrs.field(default=Route(), repr=False)
    carries_key: bool = True
    approved_for: str | None = None
    replays_any_payload: bool = False
    precondition: Callable[[Transaction], bool] | None = None
    inline: bool = False
    compose: Callable[[Request], Composed | None] | None = None
    contents: bytes = attrs.field(default=b"", repr=False)
    targets: Method | None = None
    observe: Method | None = None
    submit: Method | None = None
    verify: Method | None = None
    read: Method | None = None
    poll: Method | None = None
    # The server and account that `poll` reads, where the policy says so.
    source: Callable[[], bytes] = bytes

    @property
    def timeout_s(self) -> float:
        return self.operation.timeout if self.operation else 0.0

    @property
    def is_repeatable(self) -> bool:
        return self.operation is not None and self.operation.repeatable

    def route_form(self) -> bytes:
        """The bytes that identify the route. For a decorated function, they are its name."""
        if self.caller is not None:
            return self.caller.encode()
        return self.route.form() + (self.contents if self.may_resend else b"")

    @property
    def may_resend(self) -> bool:
        """Only then do the files count in the route: `verify` has no request to read them for."""
        return self.operation is not None and self.operation.idempotent_for is not None


UNLISTED = Binding()


def bundled(operation: Operation) -> object | None:
    """The adapter that the policy names, unless a program must supply it. This contacts nothing.

    Raises `PolicyError` if one from another package cannot be made.
    """
    adapter = registry.find(operation.adapter).make(operation)
    if adapter is not None:
        try:
            check_adapter(f'adapter = "{operation.adapter}"', adapter)
        except TypeError as error:
            raise PolicyError(str(error)) from None
    return adapter


def bind(
    operation: Operation, adapter: object | None, mode: Mode, name: str | None = None
) -> Binding:
    if require_operation := getattr(type(adapter), "_require_operation", None):
        require_operation(adapter, operation)
    sends_by = operation if name is not None or require_operation else None
    # The real adapter still says who would receive a request, so mock mode denies as live would.
    targets = getattr(adapter, "targets", None)
    # A program's own adapter may well have a private method with any plainer name.
    compose = getattr(type(adapter), "_actlatch_compose", None)
    compose = compose and partial(compose, adapter)
    if mode is Mode.MOCK and not isinstance(adapter, MockAdapter):
        adapter = ForgetfulMock()
    if isinstance(adapter, MockAdapter):
        name = "mock"
    sends = mode in (Mode.MOCK, Mode.LIVE)
    observes = sends or (mode is Mode.DRY_RUN and getattr(adapter, "offline", False) is True)
    adapter_name = None if adapter is None else name or type(adapter).__name__
    submit: Any = getattr(adapter, "submit", None)
    read: Any = getattr(adapter, "read", None)
    if operation.mock_result is not None and takes_mock_result(adapter):
        submit, read = (returning(operation.mock_result, method) for method in (submit, read))
    return Binding(
        operation=operation,
        check_schema=None if operation.schema is None else compile_schema(operation.schema),
        adapter_name=adapter_name,
        route=Route(adapter_name, sends_by),
        carries_key=getattr(adapter, "carries_key", True) is True,
        inline=bool(getattr(adapter, "inline", False)),
        compose=compose,
        targets=targets,
        observe=getattr(adapter, "observe", None) if observes else None,
        submit=submit if sends else None,
        verify=getattr(adapter, "verify", None) if sends else None,
        read=read,
        poll=getattr(adapter, "poll", None),
        source=bytes if sends_by is None else partial(_source, sends_by),
    )


def _source(operation: Operation) -> bytes:
    spec = registry.find(operation.adapter)
    try:
        return canonical([operation.adapter, spec.source(operation, expand)])
    except UnsetVariable:
        # The adapter meets the same variable, and names it.
        return b""
