"""The agent in a chat app: a history in, tokens out, and among other LangChain runnables."""

import asyncio
import json

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate

from agentkit import Agent, Answer
from agentkit.agent.replies import read_reply
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import UsageError
from agentkit.results.answer import Token
from tests.support.chat_server import chat_server
from tests.support.customers import ACME, QUESTION, RENT

SEARCH = call("search_evidence", query=QUESTION)
CITED = "The rent is $4,200 [{0}]."


def test_a_history_is_continued_without_another_agents_tool_calls(index):
    model = ScriptedChatModel(replies=[SEARCH, CITED])
    history = [
        {"role": "system", "content": "Be polite."},
        ("assistant", "Hello!"),
        ("user", "Where is the flat?"),
        AIMessage("", tool_calls=[{"name": "maps", "args": {}, "id": "1"}]),
        ToolMessage("A map.", tool_call_id="1"),
        ("assistant", "At 5 Park Avenue."),
        ("user", "And its rent?"),
    ]
    answer = Agent(index, model).invoke({"messages": history})
    system, *turns = model.requests[0].messages
    assert system.text.endswith("\nBe polite.")
    assert [turn.text for turn in turns] == [
        "Where is the flat?",
        "At 5 Park Avenue.",
        "And its rent?",
    ]
    assert (answer.question, answer.citations[0].support) == ("And its rent?", "supported")


@pytest.mark.parametrize("given", [[], [("assistant", "Hello!")], {"text": "Rent?"}, 7, [7], None])
def test_what_is_no_question_is_refused(index, given):
    with pytest.raises(UsageError):
        Agent(index).invoke(given)


def test_it_runs_in_a_chain_and_in_batches(index):
    prompt = ChatPromptTemplate([("user", "What is the monthly {what}?")])
    chain = prompt | Agent(index, filter=ACME) | (lambda answer: answer.text)
    assert RENT in chain.invoke({"what": "rent"})
    assert RENT in "".join(chain.stream({"what": "rent"}))
    assert RENT in asyncio.run(chain.abatch([{"what": "rent"}] * 2))[1]


@pytest.mark.parametrize("blocking", [True, False])
def test_tokens_add_up_to_the_answer_and_a_failed_draft_is_replaced(index, blocking):
    name = Agent(index, filter=ACME).ask(QUESTION).citations[0].id
    replies = [
        f'<think>Search it.</think><tool_call>{{"name": "search_evidence", "arguments": '
        f'{{"query": "{QUESTION}"}}}}</tool_call>',
        f"The rent is $9,000 [{name}].",
        f"<think>I misread.</think> The rent is $4,200 [{name}].",
    ]
    agent = Agent(index, GenericFakeChatModel(messages=iter(replies)), filter=ACME)

    async def collect():
        return [event async for event in agent.astream(QUESTION, tokens=True)]

    *events, answer = agent.stream(QUESTION, tokens=True) if blocking else asyncio.run(collect())
    seen = [""]
    for token in (event for event in events if isinstance(event, Token)):
        seen.append(token.text if token.replaces else seen[-1] + token.text)
    assert seen[-1] == answer.text == f"The rent is $4,200 [{name}]."
    assert "The rent is $9,000" in seen and not any("<" in text for text in seen)


def test_ask_streams_drafts_apart_from_the_checked_answer(cli, index):
    wrong = "The rent is $9,000 [{0}]."
    with chat_server(("search_evidence", {"query": QUESTION}), wrong, CITED) as server:
        model = ["--model", "m", "--base-url", server.url, "--context-tokens", 8000]
        outcome = cli("ask", QUESTION, "--index", index.path, *model)
    assert outcome.out.startswith("The rent is $4,200 [1].\n") and "Supported" in outcome.out
    assert "$9,000 [1].\n(That draft is withdrawn.)" in outcome.err


def test_a_saved_answer_continues_only_under_its_own_filter(index):
    def follow(saved, filter):
        model = ScriptedChatModel(replies=["Not found."])
        return Agent(index, model, filter=filter).ask("Again?", after=Answer.from_json(saved))

    saved = Agent(index, filter=ACME).ask(QUESTION).to_json()
    # Format 1 answers may have recorded no filter.
    older = json.dumps({k: v for k, v in json.loads(saved).items() if k != "filter_digest"})
    for each in (saved, older):
        assert follow(each, {"customer": ["acme"]}).abstained
        with pytest.raises(UsageError, match="another filter"):
            follow(each, {"customer": "globex"})
    with pytest.raises(UsageError, match="another filter"):
        follow(saved, None)


@pytest.mark.parametrize(
    "written",
    [
        "<tool_call>\n<function=find>\n<parameter=query>\n2024 rent\n</parameter>\n"
        "<parameter=k>2</parameter>\n</function>\n</tool_call>",
        "<function=find><parameter=query>2024 rent<parameter=k>2",
        '<minimax:tool_call><invoke name="find"><parameter name="query">2024 rent</parameter>'
        '<parameter name="k">2</parameter></invoke></minimax:tool_call>',
        "<tool_call>find\n<arg_key>query</arg_key>\n<arg_value>2024 rent</arg_value>\n"
        "<arg_key>k</arg_key><arg_value>2</arg_value></tool_call>",
        '<function=find>{"query": "2024 rent", "k": "2"}</function>',
    ],
)
def test_calls_in_xml_are_read_after_a_thought_that_only_closes(written):
    reply = read_reply(AIMessage(f"I should look.</think>One moment. {written}"), ["find"], 0)
    assert (reply.reasoning, reply.text) == ("I should look.", "One moment.")
    assert [(c["name"], c["args"]) for c in reply.calls] == [
        ("find", {"query": "2024 rent", "k": "2"})
    ]


@pytest.mark.parametrize("tool_calls", ["native", "prompted"])
@pytest.mark.parametrize(
    "text",
    [
        'Write `<invoke name="search_evidence">` there',
        'Write:\n```xml\n<tool_call>{"name": "search_evidence"}</tool_call>\n```\nThat is all',
        'Write:\n\n    <tool_call>{"name": "search_evidence"}</tool_call>\n\nThat is all',
        'Write:\n~~~\n<tool_call>{"name": "search_evidence"}</tool_call>\n~~~\nThat is all',
        "The guide says '<tool_call>' opens a call",
        "Its end tag (</think>) comes before the reply",
        "The template closes with `</think>` before the reply",
        "The template closes with </think> before the reply",
    ],
)
def test_markup_that_an_answer_quotes_stays_text(index, tool_calls, text):
    model = ScriptedChatModel(replies=[text])
    agent = Agent(index, model, tool_calls=tool_calls, require_citations=False)
    *events, answer = agent.stream(QUESTION, tokens=True)
    assert (answer.text, answer.search_calls) == (text, 0)
    assert "".join(event.text for event in events if isinstance(event, Token)) == text


def test_the_text_of_a_model_that_calls_natively_holds_no_calls(index):
    text = "Write <function=search_evidence> there."
    model = ScriptedChatModel(replies=[SEARCH, text])
    assert Agent(index, model, require_citations=False).ask(QUESTION).text == text


def test_a_follow_up_keeps_its_subject_or_says_that_it_cannot(index):
    chat = [("user", QUESTION), ("assistant", "$4,200."), ("user", "Sure?"), ("assistant", "Yes.")]
    chat.append(("user", "And in 2026?"))
    with pytest.raises(UsageError, match="needs a model"):
        Agent(index).ask(chat)
    answer = Agent(index, ScriptedChatModel(replies=[""]), search_first=True).ask(chat)
    assert QUESTION in answer.trace[0].arguments["query"]
    assert not answer.citations and any("subject" in note for note in answer.notes)
    chat[-1] = ("user", "What is the deposit at 9 Elm Street?")
    answer = Agent(index, ScriptedChatModel(replies=[""]), tool_calls="none").ask(chat)
    assert answer.trace[0].arguments["query"] == chat[-1][1]
