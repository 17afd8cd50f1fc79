"""The command `init`."""

import json
import os
import shlex
from importlib.resources import files
from pathlib import Path

import click

from actlatch.adapters.http.spec import PLACEHOLDER_URL
from actlatch.admin.admin import Admin
from actlatch.cli import options, output
from actlatch.cli.options import Shared
from actlatch.engine import Engine
from actlatch.model.errors import ActlatchError, NoStore
from actlatch.model.store_address import is_url, store_name, without_secrets
from actlatch.model.text import printable
from actlatch.policy.policy import Policy, store_path

# A service is two files here: NAME.toml, which follows `_HEAD`, and NAME.csv.
_SERVICES = files("actlatch.cli") / "services"

_HEAD = """\
# This file alone authorises actions. `actlatch check` summarises it.

# read-only  denies every action
# dry-run    runs the guards and says what would be sent
# mock       runs the whole lifecycle against a stand-in, with ids of its own
# live       really sends
mode = "dry-run"

# The record of what was sent, relative to this file. Without it, everything can be sent again.
store = %(store)s

# Who is told to look when nobody knows whether an action went through.
# owner = "ops@example.com"

"""

_OPERATION = """\
# An operation that is not listed is denied.
[operations.notify]
adapter = "http"
targets = ["team-room", "alerts-*"]  # globs on the whole target; none listed, none allowed
deny_targets = ["alerts-ceo"]        # a denial wins
max_text = 2000                      # characters, for each string in the payload
timeout = "10s"                      # with no answer by then, the action is unknown
schema = { required = ["text"] }     # JSON Schema for the payload
# limits = [{ count = 100, per = "1h" }]

[operations.notify.options]
# A placeholder on this machine. Put your service's URL here before you go live.
url = "%(url)s"
# ${NAME} is read from the environment, and only for a real call.
# headers = { Authorization = "Bearer ${CHAT_TOKEN}" }
# A 200 confirms for good, even with an error inside, unless you say what success looks like.
# confirm_if = { ok = true }
"""

_SAMPLE = """\
id,operation,target,text
welcome:1,notify,team-room,"Hello, team"
welcome:2,notify,alerts-ops,The nightly build is green
welcome:3,notify,alerts-web,Certificates renew on Monday
"""


def _service_names() -> list[str]:
    names = (file.name.rpartition(".") for file in _SERVICES.iterdir())
    return sorted(stem for stem, _, suffix in names if suffix == "toml")


@options.command("init", mode=None)
@click.option(
    "--service",
    type=click.Choice(_service_names(), case_sensitive=False),
    help="Start from a policy for this service.",
)
def init_command(shared: Shared, service: str | None) -> None:
    """Write a policy and a sample file, and create the store.

    Whatever exists already is kept as it is.
    """
    path = Path(shared.policy_file)
    sample = path.parent / "sample.csv"
    store = "actlatch.db"
    if shared.store is not None and is_url(shared.store):
        # A password does not belong in a policy. PGPASSWORD or ${NAME} can supply it.
        store = without_secrets(shared.store)
    elif shared.store is not None:
        store = shared.store
        if not Path(store).is_absolute():
            store = os.path.relpath(Path(store).resolve(), path.resolve().parent)
    operation, rows = _OPERATION % {"url": PLACEHOLDER_URL}, _SAMPLE
    if service is not None:
        if os.path.lexists(path):
            raise ActlatchError(
                f"{printable(str(path))} exists already, so nothing was written for {service}. "
                f"Name a new file, as in --policy {service}.toml."
            )
        operation, rows = (
            (_SERVICES / f"{service}.{suffix}").read_text("utf-8") for suffix in ("toml", "csv")
        )
        # Another policy's sample may be there, and would not fit this one.
        sample = path.parent / f"{service}.csv" if os.path.lexists(sample) else sample
    text = _HEAD % {"store": json.dumps(store, ensure_ascii=False)} + operation
    if not os.path.lexists(path):
        # The store comes first, so that a bad one leaves no policy that names it.
        _make_folder(path.parent)
        place = path.parent / store if shared.store is None else shared.store
        policy = Policy.parse(text)
    else:
        policy = shared.load_policy()
        place = store_path(policy) if shared.store is None else shared.store
    try:
        Admin.open(policy, store=place).close()
        had_store = True
    except NoStore:
        Engine(policy, store=place).close()
        had_store = False

    created: dict[str, tuple[Path | str, bool]] = {"policy": (path, _write_new(path, text))}
    if created["policy"][1]:
        created["sample"] = (sample, _write_new(sample, rows))
    created["store"] = (store_name(place) if is_url(place) else Path(place), not had_store)
    for kind, (file, is_new) in created.items():
        if shared.json:
            output.emit({"kind": kind, "path": str(file), "created": is_new})
        else:
            output.say(f"Created {file}." if is_new else f"Kept {file}, which exists already.")
    if not shared.json and "sample" in created and created["sample"][1]:
        flags = [] if shared.policy is None else ["--policy", shared.policy]
        output.say("For a dry run, run: ", shlex.join(["actlatch", "run", str(sample), *flags]))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ActlatchError(f"Cannot make {printable(str(folder))}: {error.strerror}.") from None


def _write_new(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise ActlatchError(f"Cannot write {printable(str(path))}: {error.strerror}.") from None
    return True
