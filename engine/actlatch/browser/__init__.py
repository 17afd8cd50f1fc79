"""The rehearsal guard: a browser may visit a site and fill its form in, but not submit it."""

from actlatch.browser.guard import Guard
from actlatch.browser.held import Held

__all__ = ["Guard", "Held"]
