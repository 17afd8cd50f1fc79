"""A marker in a payload, a credential, a URL or an error reaches the destination and no more."""

import json
import logging
import shutil
from types import SimpleNamespace

from hypothesis import example
from hypothesis import strategies as st

from actlatch import ActlatchError, Engine, NotSent, Observation, Policy, Refused, Request
from actlatch.testing.receiver import Reply
from proofs.properties.effort import efforts, for_all
from support import policy_text, post, raising
from support.cli import invoke, write_policy

MARKER = "Zq7MARKER"
VALUES = st.recursive(
    st.sampled_from(["", "\n", "\0", '"', "{", "%s", "\u00e9", "\ud800"]).map(MARKER.__add__),
    lambda inner: st.lists(inner, min_size=1, max_size=2) | st.fixed_dictionaries({"part": inner}),
    max_leaves=3,
)
RULES = st.sampled_from(
    [
        "",
        "max_text = 3",
        'schema = { properties = { text = { type = "number" } } }',
        "schema = { properties = { text = { enum = [1] } } }",
        "schema = { additionalProperties = false }",
        'limits = [{ sum = "text", max = 1, per = "1h" }]',
        'limits = [{ count = 0, per = "1h" }]',
    ]
)
FAULTS = {
    "raises": raising(OSError(MARKER)),
    "wraps": raising(NotSent(OSError(MARKER))),
    "refuses": raising(Refused(KeyError(MARKER))),
    "returns text": lambda *_: [f"{MARKER}\n"],
    "returns an object": lambda *_: SimpleNamespace(text=MARKER),
    "sees": lambda *_: Observation(target=MARKER, draft=MARKER),
}
REPLIES = [Reply(status, body=MARKER.encode()) for status in (200, 400, 401, 429, 500)]
REPLIES += [Reply(json={"echo": MARKER}), Reply(302, headers={"Location": f"/{MARKER}"})]
REPLIES += [Reply.drop()]
RUNS = ["run rows.jsonl --mode dry-run", "run rows.jsonl"]
LOOKS = ["check", "status", "list", "show a-1", "ledger", "audit"]


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def assert_clean(folder, *shown):
    for text in shown:
        assert MARKER not in text
    stored = b"".join(file.read_bytes() for file in folder.glob("actlatch.db*"))
    assert b"a-1" in stored
    assert MARKER.encode() not in stored


@efforts(10, 400)
def test_no_marker_reaches_the_store_a_log_a_message_or_a_repr(world, caplog, capfd, examples):
    caplog.set_level(logging.DEBUG)
    hooks = st.sampled_from(["submit", "observe", "verify", "targets", "guard"])

    @for_all(
        examples, VALUES, st.just("") | RULES, st.booleans(), hooks, st.sampled_from([*FAULTS])
    )
    @example(MARKER, "", True, "submit", "raises")
    def _(value, rules, held, hook, fault):
        def submit(request, _attempt):
            post(world.receiver.url, json.dumps(request.payload))
            return FAULTS[fault if hook == "submit" else "raises"]()

        folder, seen = emptied(world.folder / "case"), []
        rules = f'targets = ["*"]\nkeep_result = false\napproval = {json.dumps(held)}\n{rules}'
        adapter = SimpleNamespace(**{hook: FAULTS[fault], "submit": submit})
        made = Request("a-1", "notify", "room", {"text": value})
        for mode in ("dry-run", "live"):
            with Engine(
                Policy.parse(policy_text(rules)),
                store=folder / "actlatch.db",
                mode=mode,
                adapters={"notify": adapter},
                guards=[FAULTS[fault]] * (hook == "guard"),
                listeners=[seen.append],
            ) as engine:
                for call, *arguments in (
                    (engine.run, made),
                    (engine.show, "a-1"),
                    (engine.approve, "a-1"),
                    (engine.run_approved,),
                    (lambda: engine.run(made).unwrap() and None,),
                    (engine.run, Request("a-1", "notify", "room", {"text": [value]})),
                    # A payload that is held again is stored, as documented, until it is rejected.
                    (engine.reject, "a-1"),
                    (engine.ledger,),
                    (engine.list,),
                ):
                    try:
                        seen.append(call(*arguments))
                    except ActlatchError as error:
                        seen += [error, str(error)]
                seen += [made, engine, engine.policy, *(action.message for action in engine.list())]
        assert_clean(folder, repr(seen), caplog.text, *capfd.readouterr())
        caplog.clear()

    assert MARKER in next(iter(world.arrived))


@efforts(1, 60)
def test_no_marker_reaches_the_output_of_a_command(world, caplog, examples):
    caplog.set_level(logging.DEBUG, "actlatch")

    @for_all(examples, VALUES, st.just("") | RULES, st.sampled_from(REPLIES), st.booleans())
    @example(MARKER, "", REPLIES[0], False)
    def _(value, rules, reply, as_json):
        folder = emptied(world.folder / "case")
        options = 'headers = { Authorization = "Bearer ${TOKEN}" }'
        write_policy(folder, f"{world.receiver.url}/{MARKER}", keys=rules, options=options)
        world.receiver.respond = lambda _request: reply
        shown = []
        for text, commands in ((MARKER, RUNS), (value, RUNS + LOOKS)):
            row = {"id": "a-1", "operation": "notify", "target": "t", "text": text}
            (folder / "rows.jsonl").write_text(json.dumps(row))
            for command in commands:
                words = [*command.split(), *["--json"] * as_json]
                shown += invoke(folder, *words, env={"TOKEN": MARKER})[1:]
        assert_clean(folder, *shown, caplog.text)
        caplog.clear()

    first = world.receiver.requests[0]
    assert all(MARKER in part for part in (first.path, first.headers["authorization"]))
    assert first.json == {"text": MARKER}
