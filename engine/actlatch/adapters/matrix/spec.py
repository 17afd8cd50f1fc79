"""The Matrix adapter, as the registry knows it."""

import json
from collections.abc import Iterator

from actlatch.adapters.http.spec import url_destination
from actlatch.adapters.matrix.messages import content_of
from actlatch.adapters.matrix.options import MatrixOptions
from actlatch.adapters.spec import AdapterSpec, Changes, Fill, Preview
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

_SYNAPSE_REMEMBERS_S = 24 * 3600


class MatrixSpec(AdapterSpec):
    options_class = MatrixOptions

    def check_glob(self, glob: str) -> None:
        if not glob.startswith(("!", "#", "*", "?", "[")):
            raise ValueError("can match no room. A room's id starts with !, and an alias with #")

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.matrix.adapter import MatrixAdapter

        return MatrixAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        return [self.source(operation, fill), dict(read_options(operation).rooms)]

    def source(self, operation: Operation, fill: Fill) -> object:
        """Without the pins, so that the cursor outlasts a change to them."""
        options = read_options(operation)
        server = url_destination(options.homeserver, lambda url: fill(url).strip().rstrip("/"))
        return [server, fill(options.user).strip()]

    def preview(self, operation: Operation, request: Request, key: str) -> Preview:
        options = read_options(operation)
        content = content_of(request.payload, options.msgtype)
        event = {"room_id": options.room_of(request.target), "content": content}
        return Preview(".json", json.dumps(event, ensure_ascii=False, indent=2).encode() + b"\n")

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        if "msgtype" in names:
            before, after = read_options(old).msgtype, read_options(new).msgtype
            if before == after:
                yield "neutral", "msgtype is written differently, and means the same."
            elif after == "m.text":
                yield "wider", "Messages are no longer notices, so other bots may answer them."
            else:
                yield "narrower", "Messages are now notices, which other bots do not answer."
        if others := [name for name in names if name != "msgtype"]:
            yield from super().changes(old, new, others)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        pinned = read_options(operation).rooms
        for glob in (*operation.targets, *operation.deny_targets):
            if glob.startswith("#") and glob not in pinned and not set(glob) & set("*?["):
                yield f"names {glob}, which matches no room until options.rooms pins it"
        for alias, room in pinned.items():
            if room in (*operation.targets, *operation.deny_targets):
                yield f"names {room}, which matches nothing since it is pinned. Write {alias}"
        if (operation.idempotent_for or 0) >= _SYNAPSE_REMEMBERS_S:
            yield (
                "has an idempotent_for of a day or more, but Synapse forgets a transaction id "
                "after a day, so a message may arrive twice"
            )


SPEC = MatrixSpec()
