"""The pytest plugin: its names, its fixtures, the offline bootstrap and the control."""

import os
import socket
import ssl
import sys
import threading
from pathlib import Path

import httpx
import pytest
import pytest_actlatch

import actlatch.testing
from actlatch import MockAdapter, Request
from actlatch.testing import Receiver, control_and_guarded, plugin
from support import Poster, policy_text, post, request

# On this machine, and outside the allowed list.
ELSEWHERE = "127.0.0.2"


def test_the_testing_package_has_only_its_pinned_names_and_fixtures():
    assert actlatch.testing.__all__ == [
        "FakeOpenAI",
        "Received",
        "Receiver",
        "Reply",
        "check_adapter",
        "control_and_guarded",
        "crash_sweep",
        "policy_paths",
    ]
    fixtures = {n for n, value in vars(plugin).items() if "fixture" in type(value).__name__.lower()}
    names = ("clock", "engine", "https_receiver", "mock", "openai", "receiver")
    assert fixtures == {f"actlatch_{name}" for name in names}


def test_the_installed_entry_point_is_the_one_in_the_source():
    installed, source = (Path(m.__file__).read_text() for m in (pytest_actlatch, plugin))
    assert installed == source, "An editable install copies this file: run `pip install -e .`"


@pytest.fixture
def listener():
    try:
        server = socket.create_server((ELSEWHERE, 0))
    except OSError:
        pytest.skip(f"needs the loopback address {ELSEWHERE}")
    with server:
        server.setblocking(False)
        yield server


def callers(listener):
    """What each connection so far has said."""
    said = []
    while True:
        try:
            connection, _ = listener.accept()
        except BlockingIOError:
            return said
        with connection:
            connection.settimeout(10)
            said.append(connection.recv(100).decode())


@pytest.fixture
def project(pytester, listener, monkeypatch):
    """A user's project, with `dial(word)` to reach the listener, in a shell that holds keys."""
    keys = ("OPENAI_API_KEY", "CHAT_TOKEN", "PGPASSWORD")
    for name in (*keys, "ACTLATCH_MODE", "https_proxy", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, "inherited")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p actlatch -p pytest_socket -p no:cacheprovider")
    pytester.makepyfile(
        phone=f"""
        import socket

        def dial(word):
            try:
                with socket.create_connection({listener.getsockname()}) as line:
                    line.sendall(word.encode())
            except RuntimeError:
                pass
        """
    )
    return pytester


@pytest.mark.long
def test_installing_the_pytest_plugin_changes_nothing_and_imports_nothing(project, listener):
    project.makepyfile(
        """
        import os, sys, phone

        def test_it(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("actlatch")
            assert not {"actlatch", "transitions", "h11", "trustme"} & sys.modules.keys()
            for name in ("OPENAI_API_KEY", "ACTLATCH_MODE", "https_proxy", "XDG_DATA_HOME"):
                assert os.environ[name] == "inherited"
            phone.dial("unhindered")
        """
    )
    project.runpytest_subprocess().assert_outcomes(passed=1, warnings=0)
    assert callers(listener) == ["unhindered"]


@pytest.mark.long
def test_offline_holds_from_conftest_to_teardown_but_for_a_marked_test(project, listener):
    project.makeini("[pytest]\nactlatch_offline = true\nactlatch_keep_env = CHAT_*")
    project.makeconftest(
        """
        import os, phone, pytest

        gone = {"OPENAI_API_KEY", "PGPASSWORD", "ACTLATCH_MODE", "https_proxy"}
        assert not gone & os.environ.keys()
        phone.dial("conftest")

        @pytest.fixture(scope="session")
        def shared():
            phone.dial("setup")
            yield
            phone.dial("teardown")
        """
    )
    project.makepyfile(
        """
        import asyncio, os, pathlib, phone, pytest, socket

        @pytest.mark.enable_socket
        def test_marked():
            phone.dial("marked")

        def test_plain(shared, actlatch_receiver):
            phone.dial("test")
            assert os.environ["CHAT_TOKEN"] == "inherited"
            assert os.listdir(os.environ["XDG_DATA_HOME"]) == []
            pathlib.Path("data").write_text(os.environ["XDG_DATA_HOME"])
            asyncio.run(asyncio.sleep(0))
            port = int(actlatch_receiver.url.rpartition(":")[2])
            socket.create_connection(("localhost", port)).close()
        """
    )
    project.runpytest_subprocess().assert_outcomes(passed=2)
    assert callers(listener) == ["marked"]
    assert not Path((project.path / "data").read_text()).exists()


@pytest.mark.filterwarnings("ignore:A test tried to use")
@pytest.mark.parametrize("method", ["connect", "connect_ex"])
def test_our_own_suite_is_offline(method, listener):
    with socket.socket() as line, pytest.raises(RuntimeError, match=ELSEWHERE):
        getattr(line, method)(listener.getsockname())
    assert callers(listener) == []
    assert "actlatch-data-" in os.environ["XDG_DATA_HOME"]


@pytest.mark.filterwarnings("ignore:A test tried to use")
@pytest.mark.usefixtures("listener")
def test_a_datagram_reaches_only_an_allowed_address():
    def udp():
        return socket.socket(type=socket.SOCK_DGRAM)

    with udp() as near, udp() as far, udp() as sender:
        near.bind(("127.0.0.1", 0))
        far.bind((ELSEWHERE, 0))
        with pytest.raises(RuntimeError, match=ELSEWHERE):
            sender.sendto(b"far", far.getsockname())
        sender.sendto(b"near", near.getsockname())
        assert near.recv(10) == b"near"
        with pytest.raises(BlockingIOError):
            far.recv(10, socket.MSG_DONTWAIT)


def test_a_name_is_refused_before_the_resolver_hears_of_it(monkeypatch):
    asked = []
    monkeypatch.setattr("_socket.getaddrinfo", lambda host, *_: asked.append(host) or [])
    socket.getaddrinfo("localhost", 80)
    with pytest.raises(socket.gaierror, match="offline"):
        socket.getaddrinfo("chat.invalid", 80)
    assert asked == ["localhost"]


def test_a_missing_package_names_the_extra(monkeypatch, pytester):
    monkeypatch.setitem(sys.modules, "trustme", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[testing\]"'):
        Receiver(tls=True)
    monkeypatch.setitem(sys.modules, "pytest_socket", None)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with pytest.raises(pytest.UsageError, match=r'pip install "\.\[testing\]"'):
        pytester.parseconfig("-p", "actlatch", "--actlatch-offline")


def test_the_engine_fixture_keeps_a_live_policy_from_its_destination_and_its_store(
    actlatch_engine, actlatch_mock, actlatch_receiver, tmp_path
):
    path = tmp_path / "actlatch.toml"
    rules = f'targets = ["*"]\nadapter = "http"\noptions.url = "{actlatch_receiver.url}"'
    path.write_text(policy_text(rules))
    assert actlatch_engine(path).run(request()).state == "confirmed"
    assert actlatch_engine(str(path)).run(request()).replayed
    assert (actlatch_mock.sent, actlatch_receiver.requests) == ([request()], [])
    actlatch_engine(path, mode="live").run(request())
    assert len(actlatch_receiver.requests) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_the_mock_denies_the_recipients_that_the_real_adapter_would(actlatch_engine):
    rules = """targets = ["*@example.com"]
    adapter = "smtp"
    options = { host = "localhost", sender = "bot@example.com" }"""
    engine, mail = actlatch_engine(policy_text(rules)), {"subject": "Hi", "text": "Hello"}
    assert engine.run(Request("1", "notify", "a@example.com", mail)).state == "confirmed"
    copied = Request("2", "notify", "a@example.com", mail | {"cc": "b@example.org"})
    assert engine.run(copied).reason == "target_not_allowed"


def test_the_mock_stands_in_for_a_decorated_function_and_yields_to_a_scripted_one(
    actlatch_engine, actlatch_mock
):
    @actlatch_engine(policy_text()).action("notify", id="{id}", target="room")
    def notify(id):
        raise AssertionError

    assert notify("1").state == "confirmed"
    scripted = actlatch_engine(policy_text(), adapters={"notify": MockAdapter(faults=["refused"])})
    assert scripted.run(request()).state == "failed"
    assert [sent.id for sent in actlatch_mock.sent] == ["1"]


def test_the_test_in_the_manual_passes(actlatch_engine, actlatch_mock):
    page = (Path(__file__).parents[2] / "docs/how-to/testing.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python\n")[1].partition("```")[0], names)
    names["test_only_team_rooms_are_told"](actlatch_engine, actlatch_mock)


def test_the_https_receiver_answers_a_client_that_trusts_it(actlatch_https_receiver):
    trust = ssl.create_default_context(cafile=actlatch_https_receiver.ca_file)
    assert httpx.post(actlatch_https_receiver.url, json=1, verify=trust).status_code == 200
    assert [received.json for received in actlatch_https_receiver.requests] == [1]


def test_control_and_guarded_returns_the_guarded_outcome_if_nothing_leaks(
    actlatch_engine, actlatch_receiver
):
    async def scenario(guarded):
        adapters, mode = {"notify": Poster(actlatch_receiver.url)}, "dry-run" if guarded else "live"
        engine = actlatch_engine(policy_text(), mode=mode, adapters=adapters)
        return await engine.arun(request(id=mode))

    assert control_and_guarded(scenario, effects=actlatch_receiver).state == "previewed"


@pytest.mark.parametrize(("sends", "fault"), [(False, "never arrived"), (True, "but 1 arrived")])
def test_control_and_guarded_fails_on_a_silent_control_or_a_leak(sends, fault, actlatch_receiver):
    post(actlatch_receiver.url, "from before")
    with pytest.raises(AssertionError, match=fault):
        control_and_guarded(
            lambda _guarded: sends and post(actlatch_receiver.url, "x"), effects=actlatch_receiver
        )


@pytest.mark.long
def test_control_and_guarded_waits_for_a_late_leak():
    arrived = []

    def scenario(guarded):
        threading.Timer(0.05, arrived.append, [guarded]).start()

    with pytest.raises(AssertionError, match="but 1 arrived"):
        control_and_guarded(scenario, effects=lambda: arrived, wait=1)


def test_a_control_that_was_only_mocked_is_told_to_go_live(actlatch_engine, actlatch_receiver):
    engine = actlatch_engine(policy_text(), adapters={"notify": Poster(actlatch_receiver.url)})
    with pytest.raises(AssertionError, match=r'actlatch_engine, which mocks .* mode="live"'):
        control_and_guarded(lambda _guarded: engine.run(request()), effects=actlatch_receiver)


@pytest.mark.long
def test_offline_also_removes_the_variables_that_a_project_names(project, monkeypatch):
    for name in ("LLM_URL", "llm_model", "LLM_KEPT", "SHOP_DSN", "SHOP_NAME"):
        monkeypatch.setenv(name, "inherited")
    project.makeini(
        "[pytest]\nactlatch_offline = true\n"
        "actlatch_scrub_env = LLM_*, *_dsn\nactlatch_keep_env = LLM_KEPT"
    )
    project.makepyfile(
        """
        import os

        def test_it():
            assert not {"LLM_URL", "llm_model", "SHOP_DSN", "OPENAI_API_KEY"} & os.environ.keys()
            assert os.environ["LLM_KEPT"] == os.environ["SHOP_NAME"] == "inherited"
        """
    )
    project.runpytest_subprocess().assert_outcomes(passed=1, warnings=0)
