"""The fake OpenAI server, as the real client sees it."""

import asyncio
import json

import httpx
import pytest

from actlatch.testing import Reply

pytestmark = pytest.mark.long

ASK = {"model": "any", "messages": [{"role": "user", "content": "Fill the form in."}]}
TEXT = "Voilà: the form is\nfilled in. 🎉"


@pytest.fixture
def client(actlatch_openai):
    import openai

    # Strict, so that the client checks each reply against its own types.
    options = {"api_key": "fake", "max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=actlatch_openai.base_url, **options) as client:
        yield client


@pytest.fixture
def chat(client):
    return client.chat.completions


@pytest.mark.parametrize("streamed", [False, True])
def test_a_conversation_has_its_tool_calls_and_then_its_text(streamed, chat, actlatch_openai):
    def ask(**changes):
        if not streamed:
            return chat.create(**ASK | changes).choices[0]
        with chat.stream(**ASK | changes, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion().choices[0]

    actlatch_openai.call("fill", {"value": TEXT}, ("fill", '{"cut'))
    actlatch_openai.call("click", lambda body: {"ref": body["messages"][-1]["content"]})
    actlatch_openai.say(TEXT)

    first = ask()
    one, two = first.message.tool_calls
    assert (first.finish_reason, first.message.content) == ("tool_calls", None)
    assert (one.function.name, json.loads(one.function.arguments)) == ("fill", {"value": TEXT})
    assert two.function.arguments == '{"cut'
    result = {"role": "tool", "tool_call_id": one.id, "content": "e7"}
    (three,) = ask(messages=[result]).message.tool_calls
    assert (three.function.name, three.function.arguments) == ("click", '{"ref": "e7"}')
    assert len({one.id, two.id, three.id}) == 3
    last = ask()
    assert (last.finish_reason, last.message.content) == ("stop", TEXT)
    assert actlatch_openai.requests[1].json["messages"] == [result]


def test_the_fake_openai_plays_faults_in_order_and_fails_once_its_script_ends(
    chat, actlatch_openai
):
    import openai

    actlatch_openai.say("first")
    actlatch_openai.script(Reply(429), Reply.drop())
    assert chat.create(**ASK).choices[0].message.content == "first"
    for error in (openai.RateLimitError, openai.APIConnectionError):
        with pytest.raises(error):
            chat.create(**ASK)
    with pytest.raises(openai.BadRequestError, match="no turn left"):
        chat.create(**ASK)


def test_a_bad_request_to_the_fake_openai_uses_no_scripted_turn_up(actlatch_openai):
    actlatch_openai.say("kept")
    with httpx.Client(base_url=actlatch_openai.base_url) as client:
        assert client.post("/embeddings", json=ASK).status_code == 404
        for body in (b"{", b"[]", b"{}"):
            for path in ("/chat/completions", "/responses"):
                assert client.post(path, content=body).status_code == 400
        assert "kept" in client.post("/chat/completions", json=ASK).text


@pytest.mark.parametrize("streamed", [False, True])
def test_responses_have_the_same_turns(streamed, client, actlatch_openai):
    deltas = []

    def ask(given):
        if not streamed:
            return client.responses.create(model="any", input=given)
        with client.responses.stream(model="any", input=given) as stream:
            deltas[:] = [event.delta for event in stream if event.type.endswith(".delta")]
            return stream.get_final_response()

    actlatch_openai.call("fill", lambda body: {"value": body["input"]}, ("fill", '{"cut'))
    actlatch_openai.say(TEXT)
    one, two = ask(TEXT).output
    assert (one.name, json.loads(one.arguments), two.arguments) == (
        "fill",
        {"value": TEXT},
        '{"cut',
    )
    assert one.call_id != two.call_id
    assert "".join(deltas) == (one.arguments + two.arguments) * streamed
    last = ask([{"type": "function_call_output", "call_id": one.call_id, "output": "e7"}])
    assert (last.status, last.output_text, "".join(deltas)) == ("completed", TEXT, TEXT * streamed)


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_of_the_agents_sdk_calls_its_tool_and_ends(streamed, actlatch_openai):
    agents = pytest.importorskip("agents")
    import openai

    refunded = []

    @agents.function_tool
    def refund(order: str) -> str:
        refunded.append(order)
        return "refunded"

    async def converse():
        async with openai.AsyncOpenAI(base_url=actlatch_openai.base_url, api_key="fake") as client:
            model = agents.OpenAIResponsesModel("any", client)
            agent = agents.Agent(name="clerk", model=model, tools=[refund])
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await agents.Runner.run(agent, "Refund it.", run_config=config)
            result = agents.Runner.run_streamed(agent, "Refund it.", run_config=config)
            assert [event async for event in result.stream_events()]
            return result

    actlatch_openai.call("refund", {"order": "A-17"})
    actlatch_openai.say(TEXT)
    assert (asyncio.run(converse()).final_output, refunded) == (TEXT, ["A-17"])
    assert actlatch_openai.requests[1].json["input"][-1]["output"] == "refunded"
