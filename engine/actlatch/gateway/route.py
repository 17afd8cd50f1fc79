"""The destination of a remote server's tools, which comes from the command and not the policy."""

import attrs

from actlatch.run.bindings import Binding
from actlatch.run.route import Route


class _FixedRoute(Route):
    def __init__(self, destination: bytes) -> None:
        super().__init__()
        self._destination = destination

    def form(self) -> bytes:
        return self._destination

    def destinations(self) -> list[bytes]:
        return [self._destination, self._destination]


@attrs.frozen(kw_only=True)
class _RemoteBinding(Binding):
    def route_form(self) -> bytes:
        return super().route_form() + self.route.form()


def going_to(destination: bytes, binding: Binding) -> Binding:
    """`binding`, with approvals and submissions that name `destination`."""
    fields = attrs.asdict(binding, recurse=False)
    return attrs.evolve(_RemoteBinding(**fields), route=_FixedRoute(destination))
