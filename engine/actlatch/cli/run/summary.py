"""What a run of a file has come to so far, in memory that does not grow with its rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from actlatch.admin.admin import Admin
from actlatch.cli import exits, options, output
from actlatch.cli.output import Part, Styled, counted
from actlatch.drivers.batch import seconds_until_retry
from actlatch.model.outcome import Outcome
from actlatch.model.states import Mode, Reason, State
from actlatch.run.messages import NOT_CONTACTED

_EXAMPLES = 5
_EXAMPLES_OF_DOUBT = 20
_GOOD = (State.CONFIRMED, State.PREVIEWED)
# Doubt comes last, where it stays on the screen.
_ORDER = sorted(State, key=lambda state: (state not in _GOOD, state is State.UNKNOWN))

_REMEDIES = {
    "http_401": "The destination did not accept the credentials (401). Check the token or login.",
    "http_403": "The destination turned it away (403). Check the token, and its rate limit.",
    "http_407": "The proxy did not accept the credentials (407). Check the login in proxy.",
    "http_429": "The destination asked for fewer requests (429). Try later.",
    **dict.fromkeys(
        ("account_454", "account_550", "account_554"),
        "The mail server refused the whole account, as for a daily quota. Try later, or ask its "
        "administrator.",
    ),
    "auth_535": "The mail server did not accept the login (535). Check username and password.",
    "tls_failed": (
        "The TLS handshake failed. Check that the server speaks TLS on that port, and that its "
        "certificate is valid. For a private CA, set ca_file in the adapter's options."
    ),
    "program_not_found": "The program was not found. Check argv in the policy.",
    "program_not_executable": "The program is not executable. Check its permissions.",
}
_FORBIDDEN_IN_DOUBT = (
    f"{_REMEDIES['http_403']} A firewall can answer 403 after the effect, so such a row is "
    "unknown. If this destination never does, set not_sent_status = [403] in the adapter's options."
)


def remedy(outcome: Outcome[Any]) -> str | None:
    """What to put right, where the code shows that the destination is not simply down."""
    kind, _, name = (outcome.code or "").partition(":")
    if outcome.state is State.UNKNOWN and kind == "http_403":
        return _FORBIDDEN_IN_DOUBT
    if outcome.reason != Reason.NOT_SENT:
        return None
    if kind == "token_failed":
        return (
            f"No OAuth token could be had ({name}). Check the policy's oauth table with its "
            "variables, and the server at token_url."
        )
    if kind == "unset_variable":
        return f"The environment variable {name} is empty or not set. Set it."
    if kind.startswith("bad_"):
        option = f"{kind.removeprefix('bad_')} {name}".strip()
        return f"The adapter's {option} is not usable. Check it in the policy, with its variables."
    return _REMEDIES.get(kind)


class Tally:
    """`can_ask` names the operations that have a verify."""

    def __init__(self, rows: int, can_ask: set[str], from_file: bool, previews: bool) -> None:
        self._can_ask, self._from_file, self._previews = can_ask, from_file, previews
        # Operations, by the state of a row and whether its payload is kept.
        self._operations: defaultdict[tuple[State, bool], set[str]] = defaultdict(set)
        self.untried = self.rows = rows
        self._unanswered = 0
        self._states: Counter[State] = Counter()
        self._replays: Counter[State] = Counter()
        self._kinds: Counter[tuple[State, str | None]] = Counter()
        self._examples: defaultdict[tuple[State, str | None], list[str]] = defaultdict(list)
        self._remedies: dict[str, None] = {}
        self._caveats: dict[str, None] = {}
        self._waiting_helps = False

    def add(self, operation: str, outcome: Outcome[Any]) -> None:
        self.untried -= 1
        self._states[outcome.state] += 1
        self._replays[outcome.state] += outcome.replayed
        if outcome.state is not State.CONFIRMED:
            if advice := remedy(outcome):
                self._remedies[advice] = None
            self._waiting_helps |= seconds_until_retry(outcome, 0) is not None
            self._operations[outcome.state, outcome.kept_until is not None].add(operation)
            kind = (outcome.state, outcome.reason)
            self._kinds[kind] += 1
            most = _EXAMPLES_OF_DOUBT if outcome.state is State.UNKNOWN else _EXAMPLES
            message = outcome.message
            if outcome.state is State.PREVIEWED and NOT_CONTACTED in message:
                message, _, skipped = message.rpartition(f" {NOT_CONTACTED}")
                self._caveats[NOT_CONTACTED + skipped] = None
            if self._kinds[kind] <= most:
                self._examples[kind].append(message)

    def add_unanswered(self) -> None:
        """Count a row that a store's error cut short. It was tried, and may have been sent."""
        self.untried -= 1
        self._unanswered += 1

    @property
    def exit_code(self) -> int:
        if State.UNKNOWN in self._states:
            return exits.UNKNOWN
        all_well = not self.untried and all(state in _GOOD for state in self._states)
        return exits.OK if all_well else exits.NOT_ALL_WELL

    def summary(self, admin: Admin, stop: str | None) -> Iterator[Sequence[Part]]:
        """The lines that end a run. `stop` says why it ended early, if it did."""
        for kind in sorted(self._kinds, key=lambda kind: _ORDER.index(kind[0])):
            yield from ([message] for message in self._examples[kind])
            if more := self._kinds[kind] - len(self._examples[kind]):
                reason = f" ({kind[1]})" if kind[1] else ""
                yield [f"... and {more:,} more {kind[0]}{reason}."]
            yield []
        yield [Styled(f"{counted(self.rows, 'row')} in {admin.mode} mode", "bold")]
        width = len(f"{self.rows:,}")
        for state in filter(self._states.__contains__, _ORDER):
            yield [f"  {self._states[state]:>{width},} ", output.state(state), self._split(state)]
        if self.untried:
            yield [f"  {self.untried:>{width},} not tried"]
        if self._unanswered:
            yield [f"  {self._unanswered:>{width},} stopped by the error below"]
        yield from ([line] for line in (stop, *self._advice(admin)) if line)

    def _split(self, state: State) -> str:
        replays = self._replays[state]
        if state is not State.CONFIRMED and not replays:
            return ""
        return f" ({self._states[state] - replays:,} new, {replays:,} replayed)"

    def _advice(self, admin: Admin) -> Iterator[str]:
        def listing(state: State) -> str:
            return options.offer(admin, "list", f"--state {state}")

        if admin.mode != Mode.LIVE:
            how = "leave --mode out"
            if self._previews:
                how = "leave --preview out"
            if admin.policy.mode is not Mode.LIVE:
                how = 'set mode = "live" in the policy'
                how += ", and leave --preview out" * self._previews
            would_send = not self._kinds or any(
                state is not State.DENIED or reason == Reason.READ_ONLY
                for state, reason in self._kinds
            )
            if would_send or State.CONFIRMED in self._states:
                yield f"Nothing real was sent. To send, {how}."
            else:
                yield "Nothing real was sent, and no row got past the guards."
        yield from self._caveats
        yield from self._remedies
        if any(reason == Reason.CAPABILITY_DISABLED for _, reason in self._kinds):
            yield f"A pause stopped rows. To lift it, run: {options.offer(admin, 'resume')}"
        if self._waiting_helps:
            yield "Some rows can go later. To sleep until then, run again with --wait."
        if any(
            state is State.DENIED and reason != Reason.CAPABILITY_DISABLED
            for state, reason in self._kinds
        ):
            yield f"A denied row was not sent. For each one, run: {options.offer(admin, 'ledger')}"
        for state in (State.HELD, State.FAILED):
            if state in self._states:
                yield f"For the {state} actions, run: {listing(state)}"
        yield from self._advice_on_going_on(admin)

    def _advice_on_going_on(self, admin: Admin) -> Iterator[str]:
        operations = admin.policy.operations
        resends = {name for name, each in operations.items() if each.idempotent_for is not None}
        kept_in_doubt = self._operations[State.UNKNOWN, True]
        in_doubt = kept_in_doubt | self._operations[State.UNKNOWN, False]
        if self.untried or self._unanswered or State.RELEASED in self._states:
            twice = "takes effect" if resends else "is sent"
            yield f"For the rest, run the same command again. No row {twice} twice."
        # `--approved` does not come back to an unknown, since its approval is used up.
        rerun_resends = in_doubt & resends if self._from_file else set()
        if rerun_resends:
            yield (
                "While idempotent_for lasts, running the same command again sends an unknown "
                "again under the same key, unless its line above says why not."
            )
        if asked := in_doubt & self._can_ask:
            may_release = any(operations[name].absent_after is not None for name in asked)
            yield (
                "Asking the destination confirms an unknown that arrived"
                f"{', and after absent_after releases one that did not' * may_release}. "
                f"To ask, run: {options.offer(admin, 'reconcile')}"
            )
        if self._operations[State.RELEASED, True] or kept_in_doubt & resends:
            sending = options.offer(admin, "reconcile", "--send")
            yield f"Some payloads are kept. To send them from the store, run: {sending}"
        if in_doubt:
            fate = "is not tried again until you resolve it"
            if rerun_resends or asked or kept_in_doubt & resends:
                fate = "if that does not settle it, you must resolve it"
            yield (
                f"An unknown may have been sent, and {fate}. "
                f"For all of them, run: {options.offer(admin, 'list', '--state unknown')}"
            )
