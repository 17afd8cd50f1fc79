"""Sign-in links, cookies and tokens, and the commands that make and end them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from actlatch import Engine, Policy
from actlatch.admin.logins import Kind, Logins, link_to
from actlatch.console import app
from support import ANY_TARGET, policy_text
from support.cli import invoke

RULES = f'{ANY_TARGET}\n[operators]\nann = {{ may = ["approve"] }}\nbot = {{ may = ["run"] }}\n'
DAY = 86400


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def each_world(request):
    return request.getfixturevalue(request.param)


def browser_of(engine, scheme="http"):
    host = Starlette(routes=[Mount("/ops", app(engine))])
    return TestClient(host, f"{scheme}://127.0.0.1/ops", follow_redirects=False)


def sign_in(client, link, **form):
    return client.post("/sign-in", data={"link": link, **form})


def status(client, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return client.get("/api/status", headers=headers).status_code


def test_a_link_works_once_and_a_get_does_not_use_it_up(each_world):
    engine = each_world.engine(RULES)
    link = link_to("http://127.0.0.1/ops", Logins(engine).new_link("ann"))
    first, second = browser_of(engine), browser_of(engine)
    assert (first.get(link).status_code, status(first)) == (200, 401)
    assert sign_in(first, link).headers["location"] == "/ops/"
    assert "used already" in sign_in(second, link).text
    assert (status(first), status(second)) == (200, 401)


def test_of_racing_uses_of_a_link_one_signs_in(each_world):
    racers = [Logins(each_world.engine(RULES)) for _ in range(4)]
    line = threading.Barrier(len(racers))

    def race(logins, link):
        line.wait(60)
        return logins.sign_in(link)

    with ThreadPoolExecutor(len(racers)) as pool:
        for _ in range(5):
            won = pool.map(race, racers, [racers[0].new_link("ann")] * len(racers))
            assert sum(secret is not None for secret in won) == 1


def test_links_and_sign_ins_expire_and_tokens_do_not(each_world):
    logins = Logins(each_world.engine(RULES))
    early, late, token = logins.new_link("ann"), logins.new_link("ann"), logins.new_token("ann")
    each_world.clock.advance(DAY - 600)
    cookie = logins.sign_in(early)
    each_world.clock.advance(29 * DAY)
    assert logins.sign_in(late) is None
    assert logins.find(Kind.SIGN_IN, cookie).name == "ann"
    each_world.clock.advance(DAY + 1)
    assert logins.find(Kind.SIGN_IN, cookie) is None
    assert logins.find(Kind.TOKEN, token).name == "ann"


def test_revoking_ends_every_login_of_one_name_and_no_others(each_world):
    engine = each_world.engine(RULES)
    logins, client = Logins(engine), browser_of(engine)
    link, token, other = logins.new_link("ann"), logins.new_token("ann"), logins.new_token("bot")
    sign_in(client, logins.new_link("ann"))
    assert status(client) == 200
    assert logins.revoke("ann") == 3
    assert (status(client), status(client, token), logins.sign_in(link)) == (401, 401, None)
    assert logins.find(Kind.TOKEN, other).name == "bot"


def test_the_store_holds_no_secret(each_world):
    logins = Logins(each_world.engine(RULES))
    cookie = logins.sign_in(logins.new_link("ann"))
    logins.note_address("http://127.0.0.1:1")
    logins.note_address("http://127.0.0.1:2")
    secrets = (cookie, logins.new_link("ann"), logins.new_token("bot"))
    assert [each_world.holds(secret[-64:]) for secret in secrets] == [False] * 3
    assert (each_world.holds("sign-in"), logins.address()) == (True, "http://127.0.0.1:2")


def test_one_kind_of_secret_does_not_pass_for_another(world):
    engine = world.engine(RULES)
    logins, client = Logins(engine), browser_of(engine)
    cookie = logins.sign_in(logins.new_link("ann"))
    assert [status(client, each) for each in (cookie, logins.new_link("ann"))] == [401, 401]
    assert [logins.sign_in(each) for each in (cookie, logins.new_token("ann"))] == [None, None]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_hidden_from_scripts_and_kept_to_its_prefix(world, scheme):
    engine = world.engine(RULES)
    answer = sign_in(browser_of(engine, scheme), Logins(engine).new_link("ann"))
    flags = set(answer.headers["set-cookie"].split("; "))
    assert {"HttpOnly", "SameSite=lax", "Path=/ops"} <= flags
    assert ("Secure" in flags) == (scheme == "https")


def test_consoles_of_two_stores_on_one_host_keep_their_own_cookies(world):
    engines = world.engine(RULES), world.engine(RULES, store=world.folder / "other.db")
    first, second = map(browser_of, engines)
    sign_in(first, Logins(engines[0]).new_link("ann"))
    second.cookies = first.cookies
    assert status(second) == 401
    sign_in(second, Logins(engines[1]).new_link("ann"))
    first.cookies = second.cookies
    assert (status(first), status(second)) == (200, 200)


def test_signing_out_ends_the_sign_in_on_the_server_too(world):
    engine = world.engine(RULES)
    client, copy = browser_of(engine), browser_of(engine)
    sign_in(client, Logins(engine).new_link("ann"))
    copy.cookies = dict(client.cookies)
    assert status(copy) == 200
    assert client.post("/sign-out").headers["location"] == "/ops/sign-in"
    assert (status(copy), dict(client.cookies)) == (401, {})


def test_a_link_opened_in_another_tab_leads_back_to_the_page_that_was_asked_for(world):
    engine = world.engine(RULES)
    client, wanted = browser_of(engine), "/action?id=a%2F1+%26%C3%A9"
    assert client.get(wanted, follow_redirects=True).url.path == "/ops/sign-in"
    assert client.get("/actions", headers={"sec-fetch-mode": "cors"}).status_code == 401
    assert sign_in(client, Logins(engine).new_link("ann")).headers["location"] == f"/ops{wanted}"
    assert sign_in(client, Logins(engine).new_link("ann")).headers["location"] == "/ops/"


def test_next_leads_nowhere_but_to_the_console(world):
    engine = world.engine(RULES)
    client = TestClient(app(engine), "http://127.0.0.1", follow_redirects=False)
    for back in ("//example.com", "/\\example.com", "https://example.com", "/../x", "/?\r\nx: y"):
        answer = sign_in(client, Logins(engine).new_link("ann"), next=back)
        assert answer.headers["location"] == "/"
        assert client.get("/sign-in", params={"next": back}).status_code == 200


def test_a_link_may_be_pasted_as_a_mail_program_left_it(world):
    engine = world.engine(RULES)
    client, link = browser_of(engine), link_to("http://a", Logins(engine).new_link("ann"))
    assert (
        '\n<p class="problem" role="alert">That sign-in link is missing or cut'
        in sign_in(client, link[:-1]).text
    )
    assert sign_in(client, f" <{link[:40]}\r\n{link[40:]}>. ").status_code == 303


@pytest.mark.parametrize("rules", [RULES.replace("ann", "bo"), ANY_TARGET])
def test_a_name_that_the_policy_no_longer_lists_has_no_rights(world, rules, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")
    token = Logins(world.engine(RULES)).new_token("ann")
    assert status(browser_of(world.engine(rules)), token) == 403


def test_the_local_operator_exists_only_while_no_operator_is_listed(world, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")
    logins = Logins(world.engine())
    cookie = logins.sign_in(logins.new_link(None))
    assert logins.find(Kind.SIGN_IN, cookie) == ("ann", {"view", "approve", "resolve", "pause"})
    assert Logins(world.engine(RULES)).find(Kind.SIGN_IN, cookie) is None
    assert logins.revoke("ann") == 1


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "actlatch.toml").write_text(policy_text(RULES))
    return tmp_path


def test_login_and_token_print_only_the_secret_on_standard_output(folder):
    link, token = invoke(folder, "login", "ann"), invoke(folder, "token", "ann")
    assert link.out.startswith("http://127.0.0.1:8642/sign-in#actlatch_")
    assert ("was created" in link.err, "was created" in token.err) == (True, False)
    with Engine(Policy.load(folder / "actlatch.toml")) as engine:
        client = browser_of(engine)
        assert status(client, token.out.strip()) == 200
        assert sign_in(client, link.out).status_code == 303
        assert invoke(folder, "token", "ann", "--revoke").out == "Ended 2 logins of ann.\n"
        assert status(client, token.out.strip()) == 401
    assert "Check the spelling" in invoke(folder, "token", "ann", "--revoke").err


def test_a_link_has_the_address_of_the_option_or_else_the_policy(folder):
    rules = f'{RULES}[alerts]\nconsole = "https://example.com/ops/"'
    (folder / "actlatch.toml").write_text(policy_text(rules))
    assert invoke(folder, "login", "ann").out.startswith("https://example.com/ops/sign-in#")
    [row] = invoke(folder, "login", "ann", "--json", "--url", "http://localhost:9").rows
    assert row["link"].startswith("http://localhost:9/sign-in#")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("login anne", "no operator anne"),
        ("token anne", "no operator anne"),
        ("login", "Name one"),
        ("login bot", "may not view"),
        ("login ann --url example.com", "Write an address"),
    ],
)
def test_a_login_that_could_not_work_is_refused(folder, words, cause):
    result = invoke(folder, *words.split())
    assert (result.code, result.out, cause in result.err) == (2, "", True)
