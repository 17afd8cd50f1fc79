"""The browser adapter, as the registry knows it. The program supplies it, as a `BrowserForm`."""

from actlatch.adapters.browser.options import BrowserOptions
from actlatch.adapters.http.spec import not_sent_status_changes, status_labels, url_destination
from actlatch.adapters.spec import AdapterSpec, Changes, Fill
from actlatch.browser.rule_syntax import RuleParts
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options


class BrowserSpec(AdapterSpec):
    options_class = BrowserOptions
    can_read = False
    carries_key = False

    def destination(self, operation: Operation, fill: Fill) -> object:
        url = read_options(operation).url
        return None if url is None else url_destination(url, fill)

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        before, after = read_options(old), read_options(new)
        others = []
        for name in names:
            if name == "confirm_status":
                yield from _confirm_changes(set(before.confirm_status), set(after.confirm_status))
            elif name == "not_sent_status":
                yield from not_sent_status_changes(before.not_sent_status, after.not_sent_status)
            elif name == "ignore":
                yield from _ignore_changes(set(before.ignore), set(after.ignore))
            else:
                others.append(name)
        if not {"allow", "final", "final_buttons"}.issuperset(others):
            yield from super().changes(old, new, others)
        elif others:
            # Even a new final rule can open something: a live run lets the first match through.
            listed = ", ".join(others)
            yield "wider", f"Other requests may reach the site, since options changed: {listed}."

    def summary(self, operation: Operation) -> dict[str, object]:
        options = read_options(operation)
        return {
            "allow": tuple(map(_without_secrets, options.allow)),
            "final": tuple(map(_without_secrets, options.final)),
            "final_buttons": options.final_buttons,
        } | ({"ignore": tuple(map(_without_secrets, options.ignore))} if options.ignore else {})

    def labels(self, operation: Operation, key: str) -> list[str]:
        return status_labels(operation, key)


def _confirm_changes(before: set[int], after: set[int]) -> Changes:
    if before == after:
        yield "neutral", "confirm_status is written differently, and the same statuses confirm."
    elif after < before:
        yield "narrower", "confirm_status now lets fewer statuses confirm a submission."
    else:
        yield "wider", "confirm_status now lets other statuses confirm a submission."


def _ignore_changes(before: set[str], after: set[str]) -> Changes:
    if before == after:
        yield "neutral", "ignore is written differently, and has the same rules."
    if after - before:
        yield "wider", "ignore has a new rule. What it holds leaves no record and raises no doubt."
    if before - after:
        yield (
            "wider",
            "ignore lost a rule, so the reads and allowed steps that it held may be sent.",
        )


def _without_secrets(text: str) -> str:
    """A whole URL or a query may hold a token. A bare path is what the ledger records anyway."""
    parts = RuleParts.read(text)
    place = parts.path if parts.host == "*" else "(a whole URL)"
    query = "" if parts.query is None else "?(a query)"
    return " ".join([parts.method or "", place + query, *(parts.graphql or ())]).strip()


SPEC = BrowserSpec()
