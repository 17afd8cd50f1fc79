"""The commands `login` and `token`."""

import click

from actlatch.admin.admin import Admin
from actlatch.admin.logins import LINK_HOURS, Logins, link_to
from actlatch.cli import options, output
from actlatch.cli.options import Shared
from actlatch.model.errors import NoStore
from actlatch.policy.people import Alerts
from actlatch.policy.reading import BadKey
from actlatch.run.opening import open_under

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8642


def open_or_create(shared: Shared) -> Admin:
    """A console may be set up before the first run. A mistyped path must not pass in silence."""
    policy = shared.load_policy()
    try:
        return shared.admin()
    except NoStore:
        admin = Admin(*open_under(policy, shared.store, shared.mode, create=True))
        output.warn(f"There was no store at {admin.store_name}, so an empty one was created.")
        return admin


def _read_url(_context: click.Context, _option: object, text: str | None) -> str | None:
    try:
        return Alerts(console=text).console
    except BadKey:
        raise click.BadParameter("Write an address such as https://actions.example.com.") from None


@options.command("login", mode=None)
@click.argument("name", required=False)
@click.option(
    "--url",
    metavar="URL",
    callback=_read_url,
    help="The console's address. Default: the policy's, or where `serve` last listened.",
)
def login_command(shared: Shared, name: str | None, url: str | None) -> None:
    """Print a link that signs NAME in to the console, once.

    Leave NAME out if the policy has no [operators].
    """
    with open_or_create(shared) as admin:
        logins = Logins(admin)
        address = url or logins.address() or f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
        link = link_to(address, logins.new_link(name))
    if shared.json:
        output.emit({"name": name, "link": link})
    else:
        output.say(link)
        output.say(f"It works once, within {LINK_HOURS} hours, for whoever opens it.", err=True)


@options.command("token", mode=None)
@click.argument("name")
@click.option("--revoke", is_flag=True, help="End all of NAME's tokens, sign-ins and links.")
def token_command(shared: Shared, name: str, revoke: bool) -> None:
    """Print a bearer token with which a program acts as NAME."""
    if revoke:
        _revoke(shared, name)
        return
    with open_or_create(shared) as admin:
        token = Logins(admin).new_token(name)
    if shared.json:
        output.emit({"name": name, "token": token})
    else:
        output.say(token)
        output.say("It is shown only now, and works until it is revoked.", err=True)


def _revoke(shared: Shared, name: str) -> None:
    with shared.admin(urgent=True) as admin:
        count = Logins(admin).revoke(name)
    if shared.json:
        output.emit({"name": name, "revoked": count})
    elif count:
        output.say(f"Ended {output.counted(count, 'login')} of {name}.")
    else:
        output.warn(f"{name} had no token, sign-in or link. Check the spelling.")
