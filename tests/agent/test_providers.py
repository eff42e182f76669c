"""The requests that the real LangChain clients send, caught on loopback."""

import base64
import io
import json
import sys
from contextlib import contextmanager
from threading import Event

import pytest
from PIL import Image

from agentkit import Agent
from agentkit.agent import load_chat_model, reads_images
from agentkit.agent.scripted import ScriptedChatModel
from agentkit.errors import ModelError, ServiceError, UsageError
from agentkit.results.answer import Token
from agentkit.sources import read_file
from tests.support.chat_server import SIGNATURE, Said, chat_server, signature
from tests.support.customers import QUESTION, RENT

SEARCH = ("search_evidence", {"query": QUESTION})
VIEW = ("view_page", {"document": "acme/report.pdf", "page": 2})
CITED = "It is so [{0}]."
OPENAI, ANTHROPIC, GEMINI = "gpt-5", "anthropic:claude-sonnet-4-5", "google_genai:gemini-2.5-flash"
CLIENTS = {
    "chat completions": (OPENAI, {}),
    "responses": (OPENAI, {"use_responses_api": True}),
    "anthropic": (ANTHROPIC, {}),
    "gemini": (GEMINI, {}),
}


@contextmanager
def served(client, *replies, **options):
    name, settings = CLIENTS.get(client, (client, {}))
    with chat_server(*replies, **options) as server:
        yield load_chat_model(name, base_url=server.url, max_retries=0, **settings), server


def ask(index, client, *replies, **options):
    with served(client, *replies) as (model, server):
        answer = Agent(index, model, **options).ask(QUESTION)
    assert not server.refused
    return answer, server.bodies


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr("agentkit.agent.driver.sleep", seconds.append)
    return seconds


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_searches_answers_and_has_a_last_turn_free_of_tools(index, client):
    answer, (first, second, last) = ask(index, client, SEARCH, SEARCH, CITED, max_turns=3)
    assert RENT in answer.citations[0].quote and answer.citations[0].verified
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (300, 30)
    assert "read_document" in json.dumps(first["tools"]) and "filter" not in json.dumps(first)
    assert RENT in json.dumps(second) and RENT in json.dumps(last) and not last.get("tools")
    for word in ("tool_call", "tool_use", "tool_result", "function_call", "functionCall"):
        assert word not in json.dumps(last)


def test_chat_completions_get_text_from_tools_and_images_from_the_user(index):
    _, (_, body) = ask(index, "chat completions", VIEW, CITED)
    *_, result, images = body["messages"]
    assert result["role"] == "tool" and "71 million" in result["content"]
    assert isinstance(result["content"], str) and result["tool_call_id"] == "call_1"
    assert images["role"] == "user" and "acme/report.pdf" in images["content"][0]["text"]
    assert images["content"][1]["image_url"]["url"].startswith("data:image/jpeg;base64,")


def test_the_responses_endpoint_gets_an_input_image(index):
    _, (_, body) = ask(index, "responses", VIEW, CITED)
    *_, result, images = body["input"]
    assert (result["type"], result["call_id"]) == ("function_call_output", "call_1")
    assert images["content"][1]["type"] == "input_image"


def test_anthropic_gets_images_inside_the_result_and_its_thinking_back(index):
    answer, (_, body) = ask(index, "anthropic", VIEW, CITED)
    _, called, returned = body["messages"]
    assert called["content"][0]["signature"] == signature(body, 1)
    (result,) = returned["content"]
    assert [block["type"] for block in result["content"]] == ["text", "image"]
    assert result["content"][1]["source"]["media_type"] == "image/jpeg"
    assert answer.trace[0].reasoning == "Look it up."


def test_gemini_gets_inline_images_and_its_signature_back(index):
    _, (_, body) = ask(index, "gemini", VIEW, CITED)
    _, called, returned, images = body["contents"]
    assert called["parts"][0]["thoughtSignature"] == SIGNATURE
    assert [list(part) for part in returned["parts"]] == [["functionResponse"]]
    assert "inlineData" in images["parts"][1]


def test_an_unknown_model_gets_text_unless_a_placement_is_chosen(index):
    _, (_, text_only) = ask(index, "qwen3:8b", VIEW, CITED)
    assert text_only["model"] == "qwen3:8b" and "base64" not in json.dumps(text_only)
    _, (_, bridged) = ask(index, "qwen3:8b", VIEW, CITED, images="bridged")
    assert [turn["role"] for turn in bridged["messages"]][-3:] == ["tool", "assistant", "user"]


@pytest.mark.parametrize("client", ["chat completions", "responses"])
def test_malformed_json_is_answered_and_never_sent_back_as_arguments(index, client):
    answer, bodies = ask(index, client, ("search_evidence", '{"query": "re'), SEARCH, CITED)
    *_, called, result = bodies[1].get("messages") or bodies[1]["input"]
    arguments = called["tool_calls"][0]["function"] if "tool_calls" in called else called
    assert json.loads(arguments["arguments"]) == {}
    assert "not valid JSON" in json.dumps(result) and answer.stop_reason == "answered"


def test_a_server_that_refuses_tools_gets_them_in_the_prompt(index):
    refusal = (400, {"message": "gemma does not support tools"})
    written = '<tool_call>{{"name": "search_evidence", "arguments": {{"query": "rent"}}}}'
    answer, (_, prompted, answering) = ask(index, "gemma", refusal, written, CITED)
    assert "tools" not in prompted and "search_evidence(query" in prompted["messages"][0]["content"]
    assert [turn["role"] for turn in answering["messages"]] == ["system", "user"]
    assert answer.citations[0].verified and "refused tool calls" in answer.notes[0]


def test_a_servers_error_is_shown(index):
    with pytest.raises(ServiceError, match=r"Incorrect API key.*server: 127\.0\.0\.1"):
        ask(index, "m", (401, {"message": "Incorrect API key"}))


def test_a_providers_key_is_not_sent_to_another_server(index, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    with chat_server("Hello.", "Hello.") as server:
        load_chat_model("openai:m", base_url=server.url).invoke("Hi")
        monkeypatch.setenv("AGENTKIT_API_KEY", "for-this-server")
        load_chat_model("openai:m", base_url=server.url).invoke("Hi")
    first, second = (headers["Authorization"] for headers in server.headers)
    assert "for-openai-only" not in first and second == "Bearer for-this-server"


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    with pytest.raises(ModelError, match="pip install langchain-groq"):
        load_chat_model("groq:llama")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        load_chat_model("openai:gpt-5")
    with pytest.raises(UsageError, match="no provider 'qwen3'"):
        load_chat_model("qwen3:8b")
    with pytest.raises(UsageError, match="http://"):
        load_chat_model("m", base_url="localhost:8000")


def test_a_prompted_call_gets_its_image_in_blocks_that_a_server_takes(index):
    asked = json.dumps([{"name": VIEW[0], "arguments": VIEW[1]}]).replace("{", "{{")
    with chat_server(f"<tool_call>{asked.replace('}', '}}')}</tool_call>", "Not found.") as server:
        model = load_chat_model("m", base_url=server.url)
        Agent(index, model, images="user", tool_calls="prompted").ask(QUESTION)
    blocks = server.bodies[-1]["messages"][-1]["content"]
    assert {block["type"] for block in blocks} == {"text", "image_url"}


def test_the_image_check_tells_a_model_that_sees_from_one_that_does_not(tmp_path):
    def read_by_ocr(request):
        image = request.messages[-1].content[1]["base64"]
        Image.open(io.BytesIO(base64.b64decode(image))).save(tmp_path / "seen.png")
        return read_file(tmp_path / "seen.png").text

    assert reads_images(ScriptedChatModel(replies=[read_by_ocr]), "user")
    with chat_server("I see no image.") as server:
        assert not reads_images(load_chat_model("m", base_url=server.url), "tool")
    assert "base64" in json.dumps(server.bodies)
    with chat_server((400, {"message": "list object has no element 0"}), "None.") as server:
        assert not reads_images(load_chat_model("m", base_url=server.url), "user")
    [plain] = server.bodies[-1]["messages"]
    assert "base64" in json.dumps(plain) and "tools" not in server.bodies[-1]


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_streams_the_answer(index, client):
    with served(client, SEARCH, "The rent is $4,200 [{0}].") as (model, server):
        *events, answer = Agent(index, model).stream(QUESTION, tokens=True)
    tokens = [event.text for event in events if isinstance(event, Token)]
    assert len(tokens) > 4 and "".join(tokens) == answer.text and not server.refused
    assert (answer.citations[0].support, answer.usage.output_tokens) == ("supported", 20)


def test_a_token_arrives_before_the_reply_ends(index):
    heard = Event()

    def pace(event):
        assert "'content': 'rent " not in str(event) or heard.wait(60)

    with served("m", SEARCH, "It is the rent [{0}].", pace=pace) as (model, _):
        for event in Agent(index, model).stream(QUESTION, tokens=True):
            if isinstance(event, Token):
                heard.set()
    assert event.stop_reason == "answered"


def test_a_streamed_call_that_is_cut_short_is_not_run(index):
    with served("m", ("search_evidence", '{"query": "re'), SEARCH, CITED) as (model, _):
        *_, answer = Agent(index, model).stream(QUESTION, tokens=True)
    assert answer.trace[1].error and answer.search_calls == 1


def test_a_server_that_will_not_stream_is_asked_for_the_whole_reply(index):
    refusal = (500, {"message": "Cannot use tools with stream"})
    with served("m", refusal, SEARCH, CITED) as (model, server):
        *_, token, answer = Agent(index, model).stream(QUESTION, tokens=True)
    assert token.text == answer.text and server.bodies[-1]["tools"]


@pytest.mark.parametrize("limit", [{"max_images": 2}, {"context_tokens": 5000}])
def test_claude_gets_no_thought_back_whose_history_was_trimmed(index, limit):
    answer, bodies = ask(index, "anthropic", *[VIEW] * 4, CITED, **limit)
    assert answer.stop_reason == "answered" and "trim" in [step.kind for step in answer.trace]
    assert "signature" in json.dumps(bodies[1])


def test_claude_gets_its_thoughts_in_a_follow_up_unless_the_instructions_differ(index):
    with served("anthropic", SEARCH, CITED, CITED, CITED) as (model, server):
        first = Agent(index, model).ask(QUESTION)
        Agent(index, model).ask("Again?", after=first)
        Agent(index, model, instructions="Be brief.").ask("Again?", after=first)
    assert ["signature" in json.dumps(body) for body in server.bodies[2:]] == [True, False]
    assert not server.refused


def test_claude_is_asked_to_cache_what_a_later_turn_will_read(index):
    _, bodies = ask(index, "anthropic", SEARCH, SEARCH, CITED, max_turns=3)
    assert [body.get("cache_control") for body in bodies] == [{"type": "ephemeral"}] * 2 + [None]
    assert "cache_control" not in json.dumps(ask(index, "m", SEARCH, CITED)[1])


@pytest.mark.parametrize(
    ("client", "status", "message"),
    [
        ("m", 400, "This model's maximum context length is 2048 tokens. However, you requested"),
        ("m", 400, "The decoder prompt (length 3000) is longer than the maximum model length of"),
        ("m", 400, "request (3000 tokens) exceeds the available context size (2048 tokens)"),
        ("m", 500, "Context size has been exceeded."),
        ("m", 400, "Input tokens exceed the configured limit of 272000 tokens."),
        ("m", 429, "Request too large for gpt-5 on tokens per min (TPM): Limit 30000"),
        ("responses", 400, "Your input exceeds the context window of this model."),
        ("anthropic", 400, "prompt is too long: 213462 tokens > 200000 maximum"),
        ("anthropic", 413, "Request exceeds the maximum allowed number of bytes."),
        ("gemini", 400, "The input token count (1196265) exceeds the maximum number of tokens"),
    ],
)
def test_a_full_context_is_recovered_from_however_it_is_worded(index, client, status, message):
    read = ("read_document", {"document": "acme/lease.md", "length": 9000})
    overflow = (status, {"code": status, "message": message})
    with served(client, read, CITED, window=4000, overflow=overflow) as (model, server):
        answer = Agent(index, model, tools=["read_document"]).ask(QUESTION)
    assert server.refused and answer.stop_reason == "answered" and answer.citations[0].verified


def test_a_context_that_nothing_fits_is_named(index):
    overflow = (400, {"message": "the request exceeds the available context size"})
    with served("m", window=10, overflow=overflow) as (model, server):
        with pytest.raises(ServiceError, match="larger context"):
            Agent(index, model).ask(QUESTION)
        assert len(server.refused) <= 2


@pytest.mark.parametrize("client", CLIENTS)
def test_a_rate_limit_is_waited_out(index, client, waits):
    busy = (429, {"code": 429, "message": "Slow down."})
    answer, _ = ask(index, client, busy, busy, SEARCH, busy, CITED)
    assert (answer.stop_reason, waits) == ("answered", [2, 4, 2])


def test_waiting_has_bounds(index, waits):
    busy = (429, {"message": "Slow down."})
    told = (429, {"message": "Slow down.", "details": [{"retryDelay": "39s"}]})
    ask(index, "m", told, SEARCH, CITED)
    assert waits.pop() == 39
    for replies, options in [
        ([(429, {"code": "insufficient_quota"})], {}),
        ([told], {"max_seconds": 30}),
        ([busy] * 6, {}),
    ]:
        assert not waits
        with pytest.raises(ServiceError, match="429"):
            ask(index, "m", *replies, **options)
    assert 60 <= sum(waits) < 120


def test_a_call_has_a_time_limit(index):
    release = Event()
    silent = ScriptedChatModel(replies=[lambda request: str(release.wait(60))])
    with pytest.raises(ServiceError, match="max_call_seconds"):
        Agent(index, silent, max_call_seconds=0.05).ask(QUESTION)
    release.set()
    assert Agent(index, silent).budget.max_call_seconds == 600
    assert load_chat_model("m", base_url="http://localhost:1").root_client.timeout == 600


@pytest.mark.parametrize(
    ("client", "reply", "reason"),
    [
        ("chat completions", Said(refusal="I cannot help."), "refused"),
        ("chat completions", Said("The rent", ending="content_filter"), "refused"),
        ("chat completions", (400, {"code": "content_filter", "message": "Filtered."}), "refused"),
        ("responses", Said(refusal="I cannot help."), "refused"),
        ("responses", Said("The rent", ending="content_filter"), "refused"),
        ("responses", Said("The rent", ending="max_output_tokens"), "output_limit"),
        ("anthropic", Said(ending="refusal"), "refused"),
        ("anthropic", Said("The rent", ending="model_context_window_exceeded"), "context_limit"),
        ("anthropic", Said(ending="model_context_window_exceeded"), "context_limit"),
        ("gemini", Said(ending="SAFETY"), "refused"),
        ("gemini", Said("The rent", ending="RECITATION"), "refused"),
    ],
)
def test_a_reply_that_was_stopped_says_why(index, client, reply, reason):
    answer, bodies = ask(index, client, SEARCH, reply)
    assert (answer.stop_reason, len(bodies)) == (reason, 2)
    assert answer.abstained == (reason == "refused") and answer.notes


@pytest.mark.parametrize("tokens", [False, True])
def test_reasoning_is_kept_and_sent_back(index, tokens):
    with served("m", Said(call=SEARCH, reasoning="Look it up."), CITED) as (model, server):
        *_, answer = Agent(index, model).stream(QUESTION, tokens=tokens)
    assert server.bodies[1]["messages"][2]["reasoning_content"] == "Look it up."
    assert answer.trace[0].reasoning == "Look it up."
