"""Handing one message to Apprise. A URL is a secret, so no words of a library leave this file."""

import logging
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import NamedTuple

from actlatch.model.text import duration
from actlatch.policy.variables import UnsetVariable, expand_url

DEADLINE_S = 20.0
NEEDS_EXTRA = 'Apprise is not installed. In a clone of actlatch, run: pip install ".[alerts]"'

# Apprise, and the libraries under it. They log URLs, tokens and replies.
_LOGGERS = {"apprise", "oauthlib", "paho", "requests", "requests_oauthlib", "slixmpp", "urllib3"}
# Set in a thread that is sending an alert, and collects what they would have logged.
_withheld: ContextVar[list[logging.LogRecord] | None] = ContextVar("withheld", default=None)


class Message(NamedTuple):
    """Plain text. Apprise turns it into each service's own format."""

    title: str
    body: str


class Delivery:
    """One message on its way to one URL, in a thread that cannot keep the process alive."""

    def __init__(self, url: str, message: Message) -> None:
        self._give_up_at = time.monotonic() + DEADLINE_S
        self._error: Future[str | None] = Future()
        threading.Thread(
            target=self._send, args=(url, message), name="actlatch-alert", daemon=True
        ).start()

    def error(
        self, every_s: float = DEADLINE_S, meanwhile: Callable[[], object] = lambda: None
    ) -> str | None:
        """Wait until the deadline at most, and say why it failed. None means that it was taken."""
        while not wait([self._error], min(every_s, self._give_up_at - time.monotonic())).done:
            if time.monotonic() >= self._give_up_at:
                return f"the service did not answer in {duration(DEADLINE_S)}"
            meanwhile()
        return self._error.result()

    def _send(self, url: str, message: Message) -> None:
        try:
            self._error.set_result(_notify(url, message))
        except BaseException as error:
            self._error.set_result(f"Apprise raised {type(error).__name__}")


def _notify(template: str, message: Message) -> str | None:
    try:
        url = expand_url(template)
    except UnsetVariable as error:
        return f"the environment variable {error.name} is not set"
    except ValueError:
        return "a variable would change the URL's host"
    try:
        import apprise
    except ImportError:
        return NEEDS_EXTRA
    records: list[logging.LogRecord] = []
    _withheld.set(records)
    _withhold_logs()
    # With a timeout of its own, Apprise would send from a thread that delays the process's exit.
    asset = apprise.AppriseAsset(app_id="actlatch", async_mode=False, service_timeout=0)
    service = apprise.Apprise(asset=asset)
    if not service.add(url):
        return "Apprise does not take this URL"
    if len(service) > 1:
        return "it holds several URLs, and each needs an entry of its own"
    # Again, since a plugin's libraries are imported with it.
    _withhold_logs()
    taken = service.notify(message.body, message.title, body_format=apprise.NotifyFormat.TEXT)
    return None if taken else _cause(records)


def _withhold_logs() -> None:
    """A filter holds for one logger, not for those below it. Other threads log as before."""
    for name, logger in [*logging.Logger.manager.loggerDict.items()]:
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LOGGERS:
            logger.addFilter(_may_log)


def _may_log(record: logging.LogRecord) -> bool:
    if (records := _withheld.get()) is not None:
        records.append(record)
    return records is None


def _cause(records: list[logging.LogRecord]) -> str:
    """Apprise gives the cause only in a warning. Nothing is quoted from it but an HTTP status."""
    said = " ".join(each.getMessage() for each in records if each.levelno >= logging.WARNING)
    if status := re.search(r"\berror=([1-5]\d\d)\b", said):
        return f"the service answered with the status {status[1]}"
    if "connection error" in said.lower():
        return "the service could not be reached, or the exchange with it failed"
    return "the service did not take the message"
