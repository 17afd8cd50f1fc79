"""The options of the Matrix adapter, and the one name that each room has under them."""

import re
from collections.abc import Mapping
from typing import Literal

import attrs

from actlatch.adapters.http.options import check_url_template
from actlatch.model.errors import RequestError
from actlatch.model.payload import FrozenDict
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE, check_variables

# From room version 12 on, an id has no server name.
ROOM_ID = re.compile(r"![^\s/]+")
_ALIAS = re.compile(r"#[^\s:]+:\S+")
_USER_ID = re.compile(r"@[^\s:]+:\S+")


@attrs.frozen(kw_only=True, repr=False)
class MatrixOptions:
    """`rooms` pins each alias to the id of its room."""

    homeserver: str
    user: str
    token: str
    rooms: Mapping[str, str] = attrs.field(default=FrozenDict(), hash=False)
    msgtype: Literal["m.notice", "m.text"] = "m.notice"
    ca_file: str | None = None
    proxy: str | None = None

    def __attrs_post_init__(self) -> None:
        for key in ("user", "token", "ca_file"):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
            check_variables(key, getattr(self, key) or "")
        for key in ("homeserver", "proxy"):
            try:
                if getattr(self, key) is not None:
                    check_url_template(getattr(self, key))
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        if re.search("[?#{]|/_matrix", VARIABLE.sub("", self.homeserver)):
            raise BadKey("homeserver", 'must be a base URL, such as "https://matrix.example.org"')
        if not VARIABLE.search(self.user) and not _USER_ID.fullmatch(self.user):
            raise BadKey("user", 'must be a whole user id, such as "@bot:example.org"')
        for alias, room in self.rooms.items():
            if not _ALIAS.fullmatch(alias) or not ROOM_ID.fullmatch(room) or "${" in alias + room:
                raise BadKey(
                    "rooms",
                    'must give each alias its room\'s id, as in { "#help:example.org" = '
                    '"!abc:example.org" }, and takes no ${NAME}',
                )
        if len(set(self.rooms.values())) < len(self.rooms):
            raise BadKey("rooms", "has two aliases for one room, which would each have a limit")

    def target_of(self, room: str) -> str:
        return next((alias for alias, pinned in self.rooms.items() if pinned == room), room)

    def room_of(self, target: str) -> str:
        """Raises `RequestError` for a second name, which would slip past denials and limits."""
        if target in self.rooms:
            return self.rooms[target]
        if not ROOM_ID.fullmatch(target):
            raise RequestError(
                "the target is neither a room's id, which starts with !, nor an alias that "
                "options.rooms pins"
            )
        if (alias := self.target_of(target)) != target:
            raise RequestError(f"options.rooms pins this room as {alias}. Use that as the target")
        return target
