"""The command `rehearse`: the guard, served to a browser that another program starts."""

import json
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

from actlatch.cli import options, output
from actlatch.cli.interrupts import Interrupts
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say
from actlatch.model.errors import ActlatchError, NotSent, PolicyError

if TYPE_CHECKING:
    from actlatch.adapters.browser.setup import Setup
    from actlatch.forms.rehearsal import Rehearsal

_FOLDER = ".actlatch-rehearsal"
# Without it, Chromium goes straight to a site on this machine.
_NO_BYPASS = "<-loopback>"


@options.command("rehearse", mode=None)
@click.option("--operation", metavar="O", help="Default: the only one with the browser adapter.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--output", "-o", "folder", metavar="DIR", help=f"Default: {_FOLDER} by the policy.")
@click.option("--capture", metavar="DIR", help="Write the values of each held request under DIR.")
def rehearse_command(
    shared: Shared, operation: str | None, port: int, folder: str | None, capture: str | None
) -> None:
    """Guard a browser that visits the real site, and hold its final submit.

    Prints the settings for that browser, then each request that is held. Ctrl-C ends it.
    """
    from actlatch.adapters.browser.setup import Setup, browser_operations
    from actlatch.forms.rehearsal import Rehearsal

    policy = shared.load_policy()
    names = browser_operations(policy)
    if operation is None and len(names) != 1:
        raise PolicyError(
            f"Choose with --operation: {', '.join(names)}."
            if names
            else 'The rules come from an operation with adapter = "browser". The policy has none.'
        )
    setup = Setup(policy, names[0] if operation is None else operation)
    place = setup.operation.folder / _FOLDER if folder is None else Path(folder).absolute()
    try:
        with (
            Interrupts(),
            Rehearsal(setup, shared.store, port=port, capture=capture) as rehearsal,
            suppress(KeyboardInterrupt),
        ):
            settings = _write_settings(setup, rehearsal, place)
            if shared.json:
                output.emit(settings)
            else:
                _explain(setup, settings)
            _follow(rehearsal, shared.json)
    except NotSent as fault:
        raise PolicyError(f"{setup.where} cannot be used: {fault.code}.") from None
    if not shared.json:
        held = output.counted(len(rehearsal.guard.held), "request")
        say(f"The guard has stopped. It held {held}.")


def _write_settings(setup: "Setup", rehearsal: "Rehearsal", place: Path) -> dict[str, Any]:
    guard, given = rehearsal.guard, setup.options
    script, config = place / "guard.js", place / "playwright-mcp.json"
    trust = f"--ignore-certificate-errors-spki-list={guard.spki_hash}"
    launch: dict[str, Any] = {
        "proxy": {"server": guard.proxy_url, "bypass": _NO_BYPASS},
        "args": [*given.args, trust],
    }
    if executable := setup.executable():
        launch["executablePath"] = executable
    if given.headless is not None:
        launch["headless"] = given.headless
    # Isolated, since a lasting profile keeps workers that could send later, with no guard.
    browser = {"browserName": "chromium", "isolated": True, "launchOptions": launch}
    browser["initScript"] = [str(script)]
    if state := setup.context_options().get("storage_state"):
        browser["contextOptions"] = {"storageState": state}
    try:
        place.mkdir(parents=True, exist_ok=True)
        script.write_text(guard.page_script, encoding="utf-8")
        config.write_text(json.dumps({"browser": browser}, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise ActlatchError(f"Cannot write to {place}: {error.strerror}.") from None
    return {
        "id": rehearsal.id,
        "proxy": guard.proxy_url,
        "chromium_args": [
            f"--proxy-server={guard.proxy_url}",
            f"--proxy-bypass-list={_NO_BYPASS}",
            trust,
        ],
        "init_script": str(script),
        "mcp_config": str(config),
    } | ({"capture": str(rehearsal.capture.save())} if rehearsal.capture else {})


def _explain(setup: "Setup", settings: dict[str, Any]) -> None:
    say(Styled(f"Rehearsing {setup.name}", "bold"), f" as {settings['id']}.")
    say("Reads and allowed steps reach the real site. Start the browser now, with these settings.")
    say()
    say("Playwright's MCP server:")
    say("  ", shlex.join(["npx", "@playwright/mcp", "--config", settings["mcp_config"]]))
    say("Any other Chromium, with a --user-data-dir that is new and then thrown away:")
    say("  ", shlex.join(settings["chromium_args"]))
    say("  and, as an init script: ", settings["init_script"])
    say()
    if setup.options.final_buttons:
        output.warn("Without the init script, final_buttons holds nothing.")
    if "capture" in settings:
        say("The values of each held request go to ", settings["capture"])
        output.warn("Without the init script, a password is masked only by its field's name.")
    say("Ctrl-C ends the rehearsal.")


def _follow(rehearsal: "Rehearsal", as_json: bool) -> None:
    shown = 0
    while not rehearsal.stopped:
        for held in rehearsal.guard.held[shown:]:
            shown += 1
            if as_json:
                output.emit(attrs.asdict(held))
            else:
                fields = f", fields {', '.join(held.fields)}" if held.fields else ""
                say(Styled("Held ", "yellow"), f"{held}{fields} ({held.reason}, {held.host})")
        time.sleep(0.05)
