"""Diagrams of a policy, a change, an action and traffic, read back from Graphviz's SVG."""

import json
import re
from collections import Counter
from datetime import timedelta
from xml.etree import ElementTree

import attrs
import pytest

from actlatch import (
    MockAdapter,
    NotSent,
    Observation,
    OperatorError,
    Policy,
    PolicyError,
    State,
    diagram,
)
from actlatch.diagrams.graph import Stress
from actlatch.diagrams.styles import edge_look
from actlatch.diagrams.views import action
from actlatch.explore import reach
from actlatch.lifecycle import machine, table
from actlatch.model.states import Mode
from support import ANY_TARGET, policy_text, raising, request
from support.cli import invoke

SVG = "{http://www.w3.org/2000/svg}"
APPROVAL = f'{ANY_TARGET}\napproval = {{ field = "amount", over = 200, expires = "2h" }}'
OPT_IN = {edge for edge in table.EDGES if edge[1] in ("resend", "absent", "abandon")}
AWKWARD = r'<b>"a"&amp;\N\l]|;x->y'


def policy(rules=ANY_TARGET, mode="live"):
    return Policy.parse(policy_text(rules, mode))


@pytest.fixture
def seen(program):
    """The words of a picture under "all", and each edge's under its move."""
    program("dot")

    def words(element):
        return " ".join(" ".join(t.text or "" for t in element.iter(f"{SVG}text")).split())

    def seen(drawing):
        root = ElementTree.fromstring(drawing.render("svg"))
        found, moves = {"all": words(root)}, []
        for group in root.iterfind(f".//{SVG}g[@class='edge']"):
            source, dest = re.sub(r":\w+", "", group.findtext(f"{SVG}title")).split("->")
            trigger, _, rest = words(group).lstrip("+-± ").partition(" ")
            moves.append((source, trigger, dest))
            found[source, trigger, dest] = found[trigger] = rest
        assert sorted(move for move in moves if move not in OPT_IN) == sorted(table.EDGES - OPT_IN)
        return found

    return seen


def stressed(drawing, stress):
    edges = drawing._graph.edges
    return {(e.source, e.title.lstrip("+-± "), e.dest) for e in edges if e.stress is stress}


def triggers(drawing, stress):
    return {trigger for _, trigger, _ in stressed(drawing, stress)}


def possible(drawing):
    edges = drawing._graph.edges
    return {e.title.lstrip("+-± ") for e in edges if e.stress is not Stress.SHUT}


def test_a_policys_heading_says_which_tools_the_hook_passes(seen):
    table = '[hook]\nallow = ["Bash", "web_*"]\ndeny = ["web_put"]\nscript_tools = ["web_js"]'
    found = seen(diagram(Policy.parse(f'{table}\nhelpers = ["fill.js"]')))["all"]
    assert "may call Bash, web_*, never web_put, in every mode" in found
    assert "web_js may run only fill.js" in found
    assert "hook" not in [fact.term for fact in diagram(policy())._graph.facts]


def test_several_operations_get_a_row_each_and_one_alone_has_its_values_on_the_edges(seen):
    rules = f"""{APPROVAL}
deny_targets = ["board"]
limits = [{{ count = 5, per = "1h" }}]
timeout = "7s"
[operations.other]
targets = ["x-*"]
max_text = 9
[operations.look]
kind = "read"
targets = ["inbox"]
"""
    found = seen(diagram(policy(rules)))
    assert (
        "look own adapter, a read to inbox timeout 30s "
        "notify own adapter to * never to board if amount > 200 expire after 2h "
        "at most 5 per 1h timeout 7s "
        "other own adapter to x-* text up to 9 characters no limit timeout 30s"
    ) in found["all"]
    assert [found[move] for move in ("claim", "submit", "doubt", "expire")] == [""] * 4
    assert found["hold"] == "other impossible: needs no approval"
    alone = seen(diagram(policy(rules), operation="notify"))
    assert alone["claim"] == "to * never to board approval if amount > 200"
    assert alone["submit"] == "at most 5 per 1h"
    assert alone["doubt"] == "timeout 7s"
    assert alone["expire"] == "after 2h"
    assert b"notify" not in diagram(policy(rules), operation="other").render("dot")


def test_a_dry_run_says_that_nothing_reaches_submitted_and_still_shows_its_values(seen):
    found = seen(diagram(policy(APPROVAL + '\nlimits = [{ count = 5, per = "1h" }]', "dry-run")))
    assert "no new request reaches submitted" in found["all"]
    assert "submitted never reached" in found["all"]
    assert found["claim"] == "impossible: the mode is dry-run"
    assert found["preview"] == "to * at most 5 per 1h"


@pytest.mark.parametrize(
    ("rules", "mode", "first_moves"),
    [
        (APPROVAL, "live", {"deny", "hold", "claim"}),
        (ANY_TARGET, "mock", {"deny", "claim"}),
        (APPROVAL, "dry-run", {"deny", "preview"}),
        (APPROVAL, "read-only", {"deny"}),
        ("", "live", {"deny"}),
        ('targets = ["team-room"]\ndeny_targets = ["team-*"]', "live", {"deny"}),
        ('targets = ["team-*"]\ndeny_targets = ["team-?"]', "live", {"deny", "claim"}),
        (ANY_TARGET + '\nlimits = [{ count = 0, per = "1h" }]', "live", {"deny"}),
        (
            ANY_TARGET + '\nlimits = [{ sum = "amount", max = 0, per = "1h" }]',
            "live",
            {"deny", "claim"},
        ),
    ],
)
def test_the_first_moves_drawn_as_possible_are_those_that_an_engine_makes(
    world, rules, mode, first_moves
):
    engine = world.engine(rules, policy_mode=mode)
    tries = [request("a", amount=0), request("b", amount=900), request("c", operation="other")]
    by_state = {"denied": "deny", "previewed": "preview", "held": "hold", "confirmed": "claim"}
    assert {by_state[engine.run(each).state] for each in tries} == first_moves
    assert possible(diagram(engine)) & set(by_state.values()) == first_moves
    assert ("submit" in possible(diagram(engine))) == ("claim" in first_moves)


def test_the_states_drawn_as_reachable_follow_the_machine(monkeypatch):
    assert possible(diagram(policy(mode="dry-run"))) == {"deny", "preview"}
    rows = [attrs.evolve(r, modes=tuple(Mode)) if r.trigger == "claim" else r for r in table.TABLE]
    monkeypatch.setattr(machine, "TABLE", rows)
    monkeypatch.setattr(machine, "MACHINE", machine._build())
    states = reach.reach(policy().operations["notify"], Mode.DRY_RUN, {}).states
    assert State.CLAIMED in states
    assert State.SUBMITTED not in states


def test_an_engines_diagram_shows_its_mode_and_its_own_guards(world):
    engine = world.engine(mode="dry-run", guards={"office_hours": lambda _: True})
    dot = diagram(engine).render("dot").decode()
    assert "own guards: office_hours" in dot
    assert "The policy itself says live" in dot


def test_a_hundred_operations_are_drawn_and_what_is_left_out_is_said(program):
    program("dot")
    many = json.dumps([f"t{n}" for n in range(50)])
    rules = "".join(f'\n[operations.op{n}]\ntargets = ["only-{n}"]' for n in range(99))
    root = ElementTree.fromstring(diagram(policy(f"targets = {many}{rules}")).render("svg"))
    words = " ".join(" ".join(root.itertext()).split())
    assert all(f"op{n} own adapter to only-{n} " in words for n in range(99))
    assert "t19 and 30 more not shown" in words


def test_no_url_or_header_from_the_options_is_drawn():
    rules = ANY_TARGET + '\nadapter = "http"\noptions.url = "https://{0}.example/{0}"\n'
    rules += 'options.headers.Authorization = "Bearer {0}"'
    old, new = policy(rules.format("hush1")), policy(rules.format("hush2"))
    change = diagram(new, against=old)
    assert triggers(change, Stress.WIDER) == {"submit"}
    for drawing in (diagram(new), change):
        assert b"hush" not in drawing.render("dot") + drawing.render("mermaid")


def test_the_options_that_judge_a_reply_are_drawn_on_the_moves_that_they_cause(seen):
    rules = ANY_TARGET + '\nadapter = "http"\noptions.url = "https://example.com"\n'
    old = policy(rules)
    new = policy(rules + 'options.not_sent_status = [403]\noptions.unknown_if = { e = "hush" }')
    drawn, change = seen(diagram(new)), diagram(new, against=old)
    assert "status 403" in drawn["submitted", "release", "released"]
    assert "unknown_if" in drawn["doubt"]
    assert "release" in triggers(change, Stress.WIDER)
    assert "doubt" in triggers(change, Stress.NARROWER)
    assert "hush" not in drawn["all"] + seen(change)["all"]
    strict = policy(rules + "options.confirm_status = [201]")
    assert "only on status 201" in seen(diagram(strict))["submitted", "confirm", "confirmed"]
    assert "confirm" in triggers(diagram(strict, against=old), Stress.NARROWER)


def test_a_change_shows_old_and_new_values_and_their_direction(seen):
    rules = 'targets = {}\nlimits = [{{ count = {}, per = "1h" }}]'.format
    drawing = diagram(policy(rules('["a", "b"]', 2)), against=policy(rules('["a"]', 9)))
    found = seen(drawing)
    assert "The policy became wider wider notify: " in found["all"]
    assert found["claim"] == "was: to a now: to a, b"
    assert found["submit"] == "was: at most 9 per 1h now: at most 2 per 1h"
    assert triggers(drawing, Stress.WIDER) == {"claim"}
    assert triggers(drawing, Stress.NARROWER) == {"submit"}


SENDING = {"claim", "recheck", "submit", "confirm"}


@pytest.mark.parametrize(
    ("tight", "loose", "edges"),
    [
        ({"mode": "dry-run"}, {}, SENDING),
        ({"mode": "mock"}, {}, {"submit"}),
        ({"rules": APPROVAL}, {}, {"claim"}),
        ({}, {"rules": f"{ANY_TARGET}\n[operations.new]\n{ANY_TARGET}"}, {"claim"}),
    ],
)
def test_the_moves_that_a_change_widens_are_drawn_narrower_in_its_reverse(tight, loose, edges):
    tight, loose = policy(**tight), policy(**loose)
    opening, closing = diagram(loose, against=tight), diagram(tight, against=loose)
    assert triggers(opening, Stress.WIDER) == triggers(closing, Stress.NARROWER) == edges
    assert triggers(opening, Stress.NARROWER) == triggers(closing, Stress.WIDER) == set()
    assert b"became narrower" in closing.render("dot")
    assert b"allows the same as before" in diagram(loose, against=loose).render("dot")


def test_an_action_is_numbered_and_timed_with_its_marks_and_notes_and_no_payload(world, seen):
    adapter = world.poster(lambda _, attempt: attempt.mark(AWKWARD), raising(OSError("hush")))
    engine = world.engine(APPROVAL, adapter)
    wanted = request(AWKWARD, amount=900, text="hush")
    engine.run(wanted)
    assert b"hush" not in diagram(engine, action=AWKWARD).render("dot")
    world.clock.advance(3600)
    engine.approve(AWKWARD, AWKWARD, by="lead")
    engine.run(wanted)
    engine.resolve(AWKWARD, "complete", "two\nlines", by="lead")
    engine.add_evidence(AWKWARD, "receipt", by="bank")
    drawing = diagram(engine, action=AWKWARD)
    found = seen(drawing)
    assert found["hold"] == "step 1 +0s it needed an approval"
    assert "hold, to held (approval_required), since it needed an approval" in found["all"]
    for n, trigger in enumerate(["approve", "rerun", "claim", "recheck", "submit", "doubt"], 2):
        assert re.fullmatch(rf"step {n} \+1h \dm", found[trigger])
    assert found["unknown", "resolve", "confirmed"].startswith("as complete step 8")
    assert len(stressed(drawing, Stress.TAKEN)) == 8
    for text in (f"{AWKWARD} is confirmed", f'mark: "{AWKWARD}"', f'by lead: "{AWKWARD}"'):
        assert text in found["all"]
    assert r'"two\nlines"' in found["all"]
    assert "evidence, receipt, from bank" in found["all"]
    assert "hush" not in found["all"]


def details(drawing):
    return {(e.source, e.title): " ".join(e.details) for e in drawing._graph.edges}


def test_the_guard_that_stopped_a_request_is_named_even_if_it_was_never_stored(world):
    looks = [Observation(target="team-room"), Observation(target="team-room", draft=True)]
    guards = {"not_b": lambda request: request.id != "b"}
    engine = world.engine(adapter=MockAdapter(observations=looks), guards=guards)
    assert [engine.run(request(id)).state for id in "ab"] == ["released", "denied"]
    assert details(diagram(engine, action="a"))["claimed", "release"].endswith(
        "draft was in the way"
    )
    assert details(diagram(engine, action="a"))["requested", "claim"] == "step 1 +0s"
    assert details(diagram(engine, action="b"))["requested", "deny"].endswith(
        "did not pass the guard not_b"
    )
    with pytest.raises(OperatorError, match="zz"):
        diagram(engine, action="zz")


def test_a_long_history_keeps_its_ends_and_says_what_it_left_out(world):
    engine = world.engine("")
    for _ in range(70):
        engine.run(request())
    dot = diagram(engine, action="a-1").render("dot").decode()
    assert all(text in dot for text in ("step 1<", "step 70<", "10 more", "70 times"))


def test_traffic_counts_the_moves_that_listeners_heard_and_keeps_mock_apart(world, seen):
    heard = []
    adapter = MockAdapter(faults=["error", "refused", "not_sent"])
    rules = 'targets = ["team-*"]\n[operations.quiet]'
    engine = world.engine(rules, adapter, listeners=[heard.append])
    dry = world.engine(rules, mode="dry-run", listeners=[heard.append])
    for id in "abccdd":
        engine.run(request(id))
    engine.run(request("e", "board"))
    dry.run(request("f"))
    mock = world.engine(rules, mode="mock")
    mock.run(request("m")), mock.run(request("n", "board"))
    found = seen(diagram(engine, traffic=True))
    assert "4 live actions" in found["all"]
    assert "1 mock action" in diagram(mock, traffic=True)._graph.title
    assert triggers(diagram(engine, traffic=True, operation="quiet"), Stress.NONE) == set()
    with pytest.raises(PolicyError, match="Did you mean notify"):
        diagram(engine, traffic=True, operation="notfy")
    world.close()
    counts = {
        m: int(n[1]) for m in table.EDGES - OPT_IN if (n := re.search(r"(\d+) time", found[m]))
    }
    assert counts == Counter((t.source, t.trigger, t.state) for t in heard if t.source != t.state)
    assert counts["requested", "claim", "claimed"] == 5


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": "actlatch.toml"},
        {"source": policy(), "action": "a"},
        {"source": policy(), "against": policy(), "traffic": True},
        {"against": policy()},
    ],
)
def test_arguments_that_cannot_be_drawn_are_refused(arguments):
    with pytest.raises(TypeError):
        diagram(**arguments)


def test_the_command_draws_each_kind_and_refuses_a_mixture(world, tmp_path):
    (tmp_path / "actlatch.toml").write_text(policy_text())
    (tmp_path / "old.toml").write_text(policy_text(mode="mock"))
    assert invoke(tmp_path, "diagram", "--traffic").code == 2
    assert not world.path.exists()
    world.engine().run(request())
    for line, title in {
        "--policy actlatch.toml": "Policy in live mode",
        "--operation notify --mode dry-run": "notify in dry-run mode",
        "--against old.toml": "The policy became wider",
        "--action a-1": "a-1 is confirmed",
        "--traffic": "Traffic: 1 live action",
    }.items():
        assert title in invoke(tmp_path, "diagram", *line.split()).out
    assert invoke(tmp_path, "diagram", "-o", "a.mmd").code == 0
    assert (tmp_path / "a.mmd").read_bytes() == diagram().render("mermaid")
    for line in ("--action zz", "--action a-1 --traffic", "--against gone", "--operation zz"):
        assert invoke(tmp_path, "diagram", *line.split()).code == 2


def test_every_guard_has_plain_words_for_its_failure():
    assert action._FAULTS.keys() == table.GUARDS.keys()
    assert not any("_" in text or "said no" in text for text in action._FAULTS.values())


def test_pruned_history_is_said_and_no_move_is_called_never_made(world, seen):
    engine = world.engine(f"{ANY_TARGET}\n[operations.quiet]")
    for id in "abc":
        engine.run(request(id))
    assert "pruned" not in seen(diagram(engine, traffic=True))["all"]
    assert "not taken" in seen(diagram(engine, action="a"))["all"]
    world.clock.advance(86400)
    engine.prune(timedelta(hours=1))
    traffic = seen(diagram(engine, traffic=True))["all"]
    assert "confirmed 3 now" in traffic
    assert "The history of 3 actions was pruned" in traffic
    assert "pruned" not in seen(diagram(engine, traffic=True, operation="quiet"))["all"]
    for text in (traffic, seen(diagram(engine, action="a"))["all"]):
        assert "was pruned" in text
        assert not re.search("never|not taken", text)


def test_a_lowered_budget_keeps_its_own_colour_on_a_move_that_also_widened(seen):
    rules = 'limits = [{{ count = {}, per = "1h" }}, {{ sum = "n", max = {}, per = "1d" }}]'.format
    old, new = (policy(f"{ANY_TARGET}\n{rules(*sizes)}") for sizes in ((5, 90), (6, 80)))
    drawing = diagram(new, against=old)
    assert seen(drawing)["submit"] == (
        "was: at most 5 per 1h now: at most 6 per 1h (wider) "
        "was: at most 90 of n per 1d now: at most 80 of n per 1d (narrower)"
    )
    (edge,) = (e for e in drawing._graph.edges if e.title == "± submit")
    texts = ElementTree.fromstring(drawing.render("svg")).iter(f"{SVG}text")
    inks = {text.text.strip(): text.get("fill") for text in texts if text.text}
    assert inks["now: at most 80 of n per 1d"] == edge_look(edge.kind, Stress.NARROWER).ink
    assert inks["now: at most 6 per 1h (wider)"] == edge_look(edge.kind, Stress.WIDER).ink


@pytest.mark.parametrize(
    ("rule", "move", "present", "absent"),
    [
        ('deny_targets = ["ceo"]', "claim", "never to ceo", "no target denied"),
        ("max_text = 1", "claim", "text up to 1 character", "text of any length"),
        ('schema.required = ["a"]', "claim", "payload fits a schema", "no schema"),
        ('approval = { field = "n", over = 1 }', "claim", "approval if n > 1", "no approval"),
        (
            "stop_on_unknown = true",
            "submit",
            "no unknown for the target",
            "goes on despite an unknown",
        ),
        (
            'limits = [{ count = 1, per = "1h" }]',
            "submit",
            "at most 1 per 1h",
            "no limit on the count",
        ),
    ],
)
def test_an_added_or_removed_key_is_drawn_with_its_old_and_new_value(rule, move, present, absent):
    tight, loose = policy(f"{ANY_TARGET}\n{rule}"), policy()
    for new, old, text in (
        (loose, tight, f"was: {present} now: {absent}"),
        (tight, loose, f"was: {absent} now: {present}"),
    ):
        edges = diagram(new, against=old)._graph.edges
        assert [" ".join(e.details) for e in edges if e.title.endswith(f" {move}")] == [text]


def test_a_policy_says_what_has_no_limit_and_explains_the_late_confirmation(seen):
    found = seen(diagram(policy()))
    assert found["submit"] == "no limit"
    assert "notify own adapter to * no limit" in found["all"]
    assert found["released", "confirm", "confirmed"] == "if a confirmation comes late"
    each = 'limits = [{ count = 1, per = "1h", each = "target" }]'
    found = seen(diagram(policy(f"{ANY_TARGET}\n{each}")))
    assert found["submit"] == "at most 1 per 1h for each target no limit across targets"


def optional_moves(drawing):
    return {e.title.lstrip("+-± ") for e in drawing._graph.edges} & {"resend", "absent"}


def test_a_policy_draws_resend_and_absent_only_for_the_operations_that_opt_in(seen):
    rules = f'{ANY_TARGET}\nidempotent_for = "23h"\n[operations.ask]\n{ANY_TARGET}\n'
    mixed = policy(f'{rules}absent_after = "10m"\n[operations.plain]\n{ANY_TARGET}')
    found = seen(diagram(mixed))
    assert (found["resend"], found["absent"]) == ("notify allowed", "ask allowed")
    assert all(text in found["all"] for text in ("resend within 23h", "absent after 10m"))
    assert optional_moves(diagram(mixed, operation="notify")) == {"resend"}
    assert optional_moves(diagram(mixed, operation="ask")) == {"absent"}
    assert optional_moves(diagram(mixed, operation="plain")) == set()
    assert optional_moves(diagram(policy(), against=policy(mode="mock"))) == set()
    assert optional_moves(diagram()) == {"resend", "absent"}


@pytest.mark.parametrize(
    ("tight", "loose", "move", "text"),
    [
        ("", 'idempotent_for = "1h"', "resend", "opened within 1h"),
        ('idempotent_for = "1h"', 'idempotent_for = "2h"', "resend", "now: within 2h"),
        ("", 'absent_after = "9m"', "absent", "opened after 9m"),
        ('absent_after = "10m"', 'absent_after = "9m"', "absent", "now: after 9m"),
        ("", "tries = 3", "rerun", "now: up to 3 tries"),
        ("", 'keep_payload = "1d"', "rerun", "was: payload not kept now: payload kept 1d"),
    ],
)
@pytest.mark.parametrize("other", ["", 'idempotent_for = "5h"\nabsent_after = "5h"'])
def test_a_key_that_settles_doubt_fails_the_check_and_widens_its_own_move(
    tmp_path, tight, loose, move, text, other
):
    for name, rules in (("tight", tight), ("loose", loose)):
        both = f"{ANY_TARGET}\n{rules}\n[operations.other]\n{ANY_TARGET}\n{other}"
        (tmp_path / f"{name}.toml").write_text(policy_text(both))
    assert invoke(tmp_path, "check", "--policy", "loose.toml", "--against", "tight.toml").code == 1
    assert invoke(tmp_path, "check", "--policy", "tight.toml", "--against", "loose.toml").code == 0
    tight, loose = (Policy.load(tmp_path / f"{name}.toml") for name in ("tight", "loose"))
    opening, closing = diagram(loose, against=tight), diagram(tight, against=loose)
    assert triggers(opening, Stress.WIDER) == triggers(closing, Stress.NARROWER) == {move}
    assert triggers(opening, Stress.NARROWER) == triggers(closing, Stress.WIDER) == set()
    (edge,) = (e for e in opening._graph.edges if e.title == f"+ {move}")
    assert " ".join(line for line in edge.details if line != "notify").endswith(text)


@pytest.mark.parametrize(
    ("key", "move"), [("idempotent_for", "resend"), ("absent_after", "absent")]
)
def test_an_action_and_traffic_draw_an_optional_move_if_it_is_allowed_or_was_made(world, key, move):
    adapter = MockAdapter(faults=["error"])
    adapter.verify = raising(NotSent())
    opted_in = world.engine(f'{ANY_TARGET}\n{key} = "{60 if move == "resend" else 1}m"', adapter)
    assert opted_in.run(request("lost")).state == "unknown"
    world.clock.advance(120)
    assert [opted_in.run(request(id)).state for id in ("lost", "plain")] == ["confirmed"] * 2
    assert move in triggers(diagram(opted_in, action="plain"), Stress.FAINT)
    opted_out = world.engine(f"{ANY_TARGET}\n[operations.quiet]")
    assert move in triggers(diagram(opted_out, action="lost"), Stress.TAKEN)
    assert details(diagram(opted_out, traffic=True))["unknown", move] == "1 time"
    assert optional_moves(diagram(opted_out, traffic=True)) == {move}
    assert optional_moves(diagram(opted_out, action="plain")) == set()
    assert optional_moves(diagram(opted_out, traffic=True, operation="quiet")) == set()
