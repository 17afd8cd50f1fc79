"""The test kit. The names below are the public ones, with the fixtures of the pytest plugin."""

from actlatch.testing.conformance import check_adapter
from actlatch.testing.control import control_and_guarded
from actlatch.testing.fake_openai import FakeOpenAI
from actlatch.testing.paths import policy_paths
from actlatch.testing.receiver import Received, Receiver, Reply
from actlatch.testing.sweep import crash_sweep

__all__ = [
    "FakeOpenAI",
    "Received",
    "Receiver",
    "Reply",
    "check_adapter",
    "control_and_guarded",
    "crash_sweep",
    "policy_paths",
]
