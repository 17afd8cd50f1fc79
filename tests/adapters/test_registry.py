"""The bundled adapters, and adapters from packages that pip installs into a temporary folder."""

import json
import subprocess
import sys
import traceback
import zipfile
from pathlib import Path

import pytest

from actlatch import Engine, Policy, PolicyError, Request, diagram
from actlatch.adapters import registry
from actlatch.cli import main
from actlatch.testing import Reply

SECRET = "MARK" + "ER"

PAGER = """
import urllib.request

from actlatch import InDoubt, PolicyError


class Pager:
    def __init__(self, url, token="none"):
        if url == "explained":
            raise PolicyError("url must start with http.")
        if not url.startswith("http"):
            raise ValueError(f"bad url {url}")
        self.url, self.token = url, token

    def submit(self, request, attempt):
        page = urllib.request.Request(f"{self.url}/{request.target}", b"", {"Token": self.token})
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page).close()
        except OSError:
            raise InDoubt("no_receipt") from None


class Group(Pager):
    def targets(self, request):
        return [request.target, "ceo"]


class Clumsy(Pager):
    def submit(self, request):
        pass
"""
PACKAGES = {
    "tiny_pager": {
        "pager": "tiny_pager:Pager",
        "group": "tiny_pager:Group",
        "clumsy": "tiny_pager:Clumsy",
        "twice": "tiny_pager:Pager",
        "lost": "tiny_pager_gone:Pager",
        "module": "tiny_pager",
        "http": "tiny_pager:Pager",
    },
    "tiny_rival": {"twice": "tiny_rival:Pager"},
}


def wheel(folder, name, adapters):
    entries = "".join(f"{key} = {value}\n" for key, value in adapters.items())
    path, info = folder / f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{name}.py", PAGER)
        file.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr(f"{info}/entry_points.txt", f"[actlatch.adapters]\n{entries}")
        file.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    wheels = [wheel(folder, *package) for package in PACKAGES.items()]
    install = ["install", "--quiet", "--no-index", "--no-deps", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", *install, "--target", folder / "site", *wheels]
    subprocess.run(command, check=True)
    return folder / "site"


@pytest.fixture
def installed(site_packages, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site_packages)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PAGER_TOKEN", raising=False)
    yield
    registry.find.cache_clear()


def write(options, adapter="pager", more="", name="actlatch.toml"):
    head = f'mode = "live"\n[operations.page]\nadapter = "{adapter}"\ntargets = ["ops"]\n{more}'
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    Path(name).write_text(f"{head}\n[operations.page.options]\n{lines}")
    return name


def run(options, mode=None, **policy):
    with Engine(Policy.load(write(options, **policy)), mode=mode) as engine:
        return engine.run(Request("p-1", "page", "ops"))


def test_each_adapter_folder_is_in_the_registry():
    specs = Path(registry.__file__).parent.glob("*/spec.py")
    assert sorted(spec.parent.name for spec in specs) == sorted(registry.BUNDLED)


@pytest.mark.slow
def test_a_policy_of_bundled_adapters_loads_no_engine_no_client_and_no_plugin():
    options = {
        "http": 'url = "https://example.com"',
        "smtp": 'host = "example.com", sender = "a@example.com"',
        "command": 'argv = ["true"]',
        "matrix": 'homeserver = "https://example.com", user = "@a:example.com", token = "${T}"',
    }
    text = "".join(
        f'[operations.{name}]\nadapter = "{name}"\noptions = {{ {options.get(name, "")} }}\n'
        for name in registry.BUNDLED
    )
    script = "import sys, actlatch; actlatch.Policy.parse(sys.argv[1]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script, text], text=True).split())
    assert {f"actlatch.adapters.{name}.spec" for name in registry.BUNDLED} <= loaded
    heavy = {"httpx", "httpcore", "playwright", "trustme", "cryptography"}
    assert not loaded & {*heavy, "actlatch.engine", "actlatch.adapters.plugins"}


@pytest.mark.slow
def test_the_command_line_sends_once_through_an_installed_adapter(
    installed, actlatch_receiver, monkeypatch
):
    monkeypatch.setenv("PAGER_TOKEN", SECRET)
    write({"url": actlatch_receiver.url, "token": "${PAGER_TOKEN}"})
    Path("pages.csv").write_text("id,operation,target,text\np-1,page,ops,hello\n")
    assert main(["run", "pages.csv", "--mode", "dry-run"]) == 0
    assert actlatch_receiver.requests == []
    assert [main(["run", "pages.csv"]), main(["run", "pages.csv"])] == [0, 0]
    got = [(each.path, each.headers["token"]) for each in actlatch_receiver.requests]
    assert got == [("/ops", SECRET)]


@pytest.mark.slow
def test_in_doubt_leaves_the_action_unknown_with_its_code(installed, actlatch_receiver):
    actlatch_receiver.script(Reply.drop())
    for _ in range(2):
        outcome = run({"url": actlatch_receiver.url})
        assert (outcome.state, outcome.code) == ("unknown", "no_receipt")
    assert len(actlatch_receiver.requests) == 1


@pytest.mark.slow
def test_an_unset_variable_sends_nothing_and_uses_no_id(installed, actlatch_receiver, monkeypatch):
    options = {"url": actlatch_receiver.url, "token": "${PAGER_TOKEN}"}
    assert run(options, "dry-run").state == "previewed"
    assert (run(options).code, actlatch_receiver.requests) == ("unset_variable:PAGER_TOKEN", [])
    monkeypatch.setenv("PAGER_TOKEN", SECRET)
    assert (run(options).state, len(actlatch_receiver.requests)) == ("confirmed", 1)


@pytest.mark.slow
def test_a_dry_run_does_not_pass_recipients_that_it_could_not_list(installed, monkeypatch):
    options = {"url": "http://127.0.0.1", "token": "${PAGER_TOKEN}"}
    assert "PAGER_TOKEN" in run(options, "dry-run", adapter="group").message
    monkeypatch.setenv("PAGER_TOKEN", SECRET)
    assert run(options, "dry-run", adapter="group").reason == "target_not_allowed"


@pytest.mark.slow
def test_an_approval_outlasts_a_new_token_but_not_a_new_url(
    installed, actlatch_receiver, monkeypatch
):
    def page(path, token):
        monkeypatch.setenv("PAGER_URL", actlatch_receiver.url + path)
        monkeypatch.setenv("PAGER_TOKEN", token)
        return run({"url": "${PAGER_URL}", "token": "${PAGER_TOKEN}"}, more="approval = true")

    assert page("/ours", "old").state == "held"
    assert main(["approve", "p-1"]) == 0
    assert page("/theirs", "old").reason == "other_destination"
    assert page("/ours", "new").state == "confirmed"
    assert [each.path for each in actlatch_receiver.requests] == ["/ours/ops"]


@pytest.mark.slow
def test_check_and_the_diagrams_know_an_installed_adapter_and_print_no_option(installed, capsys):
    old = write({"url": f"http://old/{SECRET}"}, name="old.toml")
    new = write({"url": f"http://new/{SECRET}", "token": "${PAGER_TOKEN}"})
    assert main(["check"]) == 0
    assert [main(["check", "--against", other]) for other in (new, old)] == [0, 1]
    printed = " ".join("".join(capsys.readouterr()).split())
    for words in ("adapter pager", "PAGER_TOKEN", "The destination may be another"):
        assert words in printed
    drawn = diagram(Policy.load(new)).render("mermaid").decode()
    assert "pager" in drawn
    assert SECRET not in printed + drawn


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapter", "options", "more", "words"),
    [
        ("pagr", {}, "", "adapter is not a known choice.* Did you mean pager"),
        ("twice", {}, "", "adapter is offered by more than one package: tiny_pager and tiny_rival"),
        ("lost", {}, "", "adapter comes from the package tiny_pager.*No module named"),
        ("module", {}, "", "adapter comes from the package tiny_pager.*is not a class"),
        ("pager", {}, "", "options.url is missing"),
        ("pager", {"url": "a", "tokn": SECRET}, "", "options.tokn is not a known key"),
        ("pager", {"url": "${" + SECRET}, "", r"options.url has a \$\{ that starts no variable"),
        ("pager", {"url": "a"}, 'kind = "read"', 'kind must be "action"'),
        ("http", {"url": "http://a", "token": SECRET}, "", "options.token is not a known key"),
    ],
)
def test_a_bad_plugin_or_option_stops_the_policy_with_its_cause(
    installed, adapter, options, more, words
):
    with pytest.raises(PolicyError, match=rf"operations\.page\.{words}") as caught:
        Policy.load(write(options, adapter, more))
    assert SECRET not in str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "words"), [(SECRET, "ValueError at tiny_pager.py"), ("explained", "must start with")]
)
def test_a_plugin_that_refuses_its_options_is_reported_without_their_values(
    installed, capsys, url, words
):
    with pytest.raises(PolicyError, match=words) as caught:
        run({"url": url})
    assert main(["check"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert words in printed
    assert SECRET not in printed + "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_a_submit_with_the_wrong_parameters_is_refused_before_it_uses_an_id(installed):
    with pytest.raises(PolicyError, match=r"must take \(request, attempt\)"):
        run({"url": "http://127.0.0.1"}, adapter="clumsy")


@pytest.mark.slow
def test_an_approval_is_for_the_url_that_the_adapter_was_made_with(
    installed, actlatch_receiver, monkeypatch
):
    policy = Policy.load(write({"url": "${PAGER_URL}"}, more="approval = true"))
    monkeypatch.setenv("PAGER_URL", f"{actlatch_receiver.url}/old")
    with Engine(policy) as stale:
        monkeypatch.setenv("PAGER_URL", f"{actlatch_receiver.url}/new")
        with Engine(policy) as fresh:
            fresh.run(Request("p-1", "page", "ops"))
            fresh.approve("p-1")
            assert stale.run_approved()[0].reason == "other_destination"
            fresh.run_approved()
    assert [received.path for received in actlatch_receiver.requests] == ["/new/ops"]
