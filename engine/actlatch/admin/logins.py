"""Who may use the console: sign-in links, the sign-ins that they start, and bearer tokens.

A secret has 256 random bits, so a plain SHA-256 of it is safe to store. A login holds no rights.
Those are looked up in the policy at each request.
"""

import hashlib
import secrets
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from actlatch.admin.base import AdminBase
from actlatch.model.errors import OperatorError
from actlatch.model.text import login_name, printable, suggestion
from actlatch.policy.people import Right
from actlatch.policy.policy import internals
from actlatch.store import logins
from actlatch.store.base import Transaction

LINK_HOURS = 24
SIGN_IN_DAYS = 30

# The stored name of the one operator of a policy without [operators]. No policy can list it, so
# no listed name's login turns into this operator's when the policy changes.
_LOCAL = ""
_LOCAL_RIGHTS: frozenset[Right] = frozenset({"view", "approve", "resolve", "pause"})


class Kind(StrEnum):
    LINK = "link"
    SIGN_IN = "sign-in"
    TOKEN = "token"


_LASTS_S = {Kind.LINK: LINK_HOURS * 3600, Kind.SIGN_IN: SIGN_IN_DAYS * 86400, Kind.TOKEN: None}


class Person(NamedTuple):
    name: str
    rights: frozenset[Right]


class Logins:
    def __init__(self, admin: AdminBase) -> None:
        self._store = admin._store  # noqa: SLF001
        self._operators = internals(admin.policy).operators
        self._public_address = internals(admin.policy).alerts.console

    @property
    def store_tag(self) -> str:
        """A few characters that tell this store from others, and give nothing away."""
        return hashlib.sha256(b"console" + self._store.key).hexdigest()[:8]

    def address(self) -> str | None:
        """Where people reach the console: as the policy says, or else where it was last served."""
        return self._public_address or self._store.read(logins.last_address)

    def note_address(self, address: str) -> None:
        self._store.write(partial(logins.set_last_address, address=address), False)

    def person(self, name: str) -> Person:
        """A name that the policy does not list has no rights."""
        operator = self._operators.get(name)
        return Person(name, frozenset() if operator is None else operator.rights)

    def new_link(self, name: str | None) -> str:
        """The secret of a sign-in link. None stands for the local operator."""
        if not self._operators and name in (None, _local_name()):
            return self._issue(Kind.LINK, _LOCAL)
        if name is None:
            raise OperatorError("The policy lists its operators. Name one: actlatch login NAME")
        if "view" not in self._listed(name).rights:
            raise OperatorError(
                f'{printable(name)} may not view the console. Add "view" to its may, '
                "or give a program a token with `actlatch token`."
            )
        return self._issue(Kind.LINK, name)

    def new_token(self, name: str) -> str:
        return self._issue(Kind.TOKEN, self._listed(name).name)

    def sign_in(self, link: str) -> str | None:
        """Use a link's secret up, and return that of a new sign-in. None if it is no good."""
        digest = _digest(link)
        find = partial(logins.name_of, digest=digest, kind=Kind.LINK.value)

        def exchange(tx: Transaction) -> str | None:
            name = find(tx)
            if name is None or not logins.remove(tx, digest, Kind.LINK.value):
                return None
            return _add(Kind.SIGN_IN, name, tx)

        # Anyone can ask for this, so a wrong secret must not take the lock that runs need.
        return None if self._store.read(find) is None else self._store.write(exchange, True)

    def sign_out(self, secret: str) -> None:
        self._store.write(lambda tx: logins.remove(tx, _digest(secret), Kind.SIGN_IN.value), True)

    def find(self, kind: Kind, secret: str) -> Person | None:
        name = self._store.read(lambda tx: logins.name_of(tx, _digest(secret), kind.value))
        if name == _LOCAL:
            return None if self._operators else Person(_local_name(), _LOCAL_RIGHTS)
        return None if name is None else self.person(name)

    def revoke(self, name: str) -> int:
        """End a name's links, sign-ins and tokens, and count them. It need not be listed."""
        names = {name.encode(errors="backslashreplace").decode()}
        if name == _local_name():
            names.add(_LOCAL)
        return self._store.write(
            lambda tx: sum(logins.remove_all_of(tx, each) for each in names), True
        )

    def _issue(self, kind: Kind, name: str) -> str:
        return self._store.write(partial(_add, kind, name), True)

    def _listed(self, name: str) -> Person:
        if name not in self._operators:
            advice = (
                suggestion(name, self._operators)
                if self._operators
                else 'Add a table [operators.NAME] with a line such as may = ["approve"].'
            )
            raise OperatorError(f"The policy has no operator {printable(name, 80)}. {advice}")
        return self.person(name)


def link_to(address: str, secret: str) -> str:
    return f"{address.rstrip('/')}/sign-in#{secret}"


def _add(kind: Kind, name: str, tx: Transaction) -> str:
    # The prefix lets a secret scanner find one, and keeps it from starting with a dash.
    secret = f"actlatch_{secrets.token_hex(32)}"
    logins.add(tx, _digest(secret), kind.value, name, _LASTS_S[kind])
    return secret


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _local_name() -> str:
    return login_name() or "an operator"
