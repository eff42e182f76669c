import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from agentkit import Agent, Answer
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.agent.transcript import CUT, REPEATED, TRIMMED, estimate_tokens
from agentkit.errors import ServiceError, UsageError
from agentkit.tools import create_tools
from tests.support.customers import ACME, QUESTION, RENT, SECRETS

SEARCH = call("search_evidence", query=QUESTION)
READ = call("read_document", document="acme/lease.md")
VIEW = call("view_page", document="acme/report.pdf", page=2)
CITED = "The rent is $4,200 [{0}]."
PASSAGE = f"{RENT} The deposit is two months of payments."
POINTING = "See [{0}]."
BAD_JSON = AIMessage(
    "", invalid_tool_calls=[{"name": "search_evidence", "args": '{"query": "re', "id": "1"}]
)


def ask(index, *replies, **options):
    model = ScriptedChatModel(replies=replies)
    return Agent(index, model, **options).ask(QUESTION), model.requests


def until_last_turn(reply):
    return lambda request: reply if request.tools else CITED


def used(message, tokens):
    counts = {"input_tokens": tokens, "output_tokens": tokens, "total_tokens": 2 * tokens}
    return AIMessage(
        "",
        tool_calls=[{"name": message.tool, "args": message.arguments, "id": "1"}],
        usage_metadata=counts,
    )


def test_searches_then_answers_with_a_checked_citation(index):
    answer, requests = ask(index, SEARCH, CITED)
    (citation,) = answer.citations
    assert (citation.document, citation.quote, citation.verified) == (
        "acme/lease.md",
        PASSAGE,
        True,
    )
    assert index.text(citation.document)[citation.start : citation.end] == PASSAGE
    assert (answer.stop_reason, answer.search_calls, answer.notes) == ("answered", 1, [])
    assert answer.numbered_text == "The rent is $4,200 [1]."
    assert [step.kind for step in answer.trace] == ["model", "tool", "model"]
    assert answer.retrieved[0].text == PASSAGE and answer.usage.model_calls == len(requests) == 2
    assert Answer.from_json(answer.to_json()).to_dict() == answer.to_dict()


def test_abstains(index):
    answer, _ = ask(index, SEARCH, "Not found. The lease names no parking fee.")
    assert (answer.stop_reason, answer.abstained, answer.citations) == ("abstained", True, [])


@pytest.mark.parametrize(
    ("reply", "options", "reason", "searches"),
    [
        (SEARCH, {"max_searches": 2}, "search_budget", 2),
        ([SEARCH] * 5, {"max_searches": 3}, "search_budget", 3),
        (SEARCH, {"max_turns": 3}, "turn_budget", 2),
        (SEARCH, {"max_turns": 1}, "turn_budget", 1),
        (used(SEARCH, 4000), {"max_tokens": 9000}, "token_budget", 1),
        (used(SEARCH, 60), {"max_output_tokens": 100}, "token_budget", 2),
        (BAD_JSON, {}, "malformed_calls", 1),
    ],
)
def test_each_limit_ends_in_a_last_turn_without_tools(index, reply, options, reason, searches):
    answer, requests = ask(index, until_last_turn(reply), **options)
    assert (answer.stop_reason, answer.search_calls) == (reason, searches)
    assert answer.citations[0].verified and answer.text.startswith("The rent is $4,200")
    assert len(requests) <= options.get("max_turns", 20)
    assert [message.type for message in requests[-1].messages] == ["system", "human"]
    assert answer.notes


def test_the_model_may_still_read_after_its_last_search(index):
    answer, requests = ask(index, SEARCH, READ, CITED, max_searches=1)
    assert "No searches are left" in requests[1].text
    assert answer.stop_reason == "answered" and len(answer.read) > len(answer.retrieved)


def test_a_model_that_never_stops_calling_still_yields_a_quote(index):
    answer, requests = ask(index, SEARCH, max_searches=1)
    assert (answer.stop_reason, answer.text) == ("search_budget", PASSAGE)
    assert any("quotes the best match" in note for note in answer.notes) and len(requests) < 7


def test_without_a_last_turn_a_limit_leaves_no_answer(index):
    answer, requests = ask(index, SEARCH, max_turns=2, last_turn=False, require_citations=False)
    assert (answer.stop_reason, answer.text, len(requests)) == ("turn_budget", "", 2)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_call_that_outlasts_the_time_budget_is_abandoned(index, blocking):
    release = Event()
    model = ScriptedChatModel(replies=[lambda request: str(release.wait(60))])
    agent = Agent(index, model, max_seconds=0.2)

    async def ask_async():
        try:
            return await agent.aask(QUESTION)
        finally:
            release.set()

    answer = agent.ask(QUESTION) if blocking else asyncio.run(ask_async())
    release.set()
    assert answer.stop_reason == "time_budget" and not answer.usage.model_calls


def test_the_last_turn_starts_before_the_time_is_up(index, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("agentkit.agent.run_state.monotonic", lambda: clock[0])

    def slow(request):
        clock[0] += 400
        return SEARCH if request.tools else CITED

    answer, _ = ask(index, slow, max_seconds=1000)
    assert (answer.stop_reason, answer.search_calls) == ("time_budget", 2)
    assert answer.citations[0].chosen_by == "model"


@pytest.mark.parametrize("blocking", [True, False])
def test_parallel_calls_run_at_once_and_keep_their_order(blocking):
    together = Barrier(3, timeout=60)

    @tool
    def search(query: str) -> str:
        """Search."""
        together.wait()
        return query

    model = ScriptedChatModel(replies=[[call("search", query=q) for q in "abc"], "Done."])
    agent = Agent(None, model, tools=[search], instructions="", require_citations=False)
    answer = agent.ask("?") if blocking else asyncio.run(agent.aask("?"))
    assert [message.text for message in model.requests[1].messages] == ["?", "", "a", "b", "c"]
    assert (answer.text, answer.search_calls) == ("Done.", 3)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (BAD_JSON, "not valid JSON"),
        (call("browse", url="x"), "no such tool"),
        (call("search_evidence", question="rent"), "query: Field required"),
        ("<tool_call>[{oops</tool_call>", "not valid JSON"),
        ("", "empty"),
    ],
)
def test_a_malformed_call_is_handed_back_and_costs_no_search(index, reply, told):
    answer, requests = ask(index, reply, SEARCH, CITED)
    assert told in requests[1].messages[-1].text
    assert (answer.stop_reason, answer.search_calls) == ("answered", 1)


class Amount(BaseModel):
    dollars: int


def test_a_skipped_or_invalid_structured_answer_is_handed_back(index):
    options = {"answer_schema": Amount, "require_citations": False}
    replies = [
        "$4,200",
        call("provide_answer", dollars="many"),
        call("provide_answer", dollars=4200),
    ]
    answer, requests = ask(index, *replies, **options)
    assert (answer.data, answer.stop_reason) == ({"dollars": 4200}, "answered")
    assert "provide_answer" in requests[1].messages[-1].text
    assert "dollars" in requests[2].messages[-1].text
    assert ask(index, '```json\n{"dollars": 1}\n```', **options)[0].data == {"dollars": 1}
    never, requests = ask(index, "$4,200", **options)
    assert (never.data, never.stop_reason) == (None, "malformed_calls")
    assert requests[-1].tools == ["provide_answer"] and len(requests) == 4


def test_a_cut_off_reply_says_so(index):
    cut = AIMessage("The rent is", response_metadata={"finish_reason": "length"})
    assert ask(index, SEARCH, cut)[0].stop_reason == "output_limit"
    repaired, _ = ask(index, SEARCH, "It is $4,200.", cut)
    assert (repaired.text, repaired.stop_reason) == ("It is $4,200.", "answered")


def test_a_failing_model_raises_at_first_and_later_keeps_the_evidence(index):
    with pytest.raises(ServiceError, match="bad key"):
        ask(index, RuntimeError("bad key"))
    answer, _ = ask(index, SEARCH, RuntimeError("overloaded"))
    assert (answer.stop_reason, answer.text) == ("model_error", PASSAGE)
    assert "overloaded" in answer.notes[0]


@pytest.mark.parametrize("bad", ["[c1234567]", "[c12345x]", "[1]", "(Smith et al. 2020)", ""])
def test_a_bad_citation_goes_back_for_repair(index, bad):
    answer, _ = ask(index, SEARCH, f"The rent is $4,200 {bad}.", CITED)
    assert [citation.verified for citation in answer.citations] == [True]
    assert bad.strip("[]()") in next(step.text for step in answer.trace if step.kind == "repair")


@pytest.mark.parametrize("afterwards", ["Rent is $4,200 [{0}], paid weekly [c1234567]!", "Sorry."])
def test_a_citation_that_stays_bad_is_flagged_and_kept(index, afterwards):
    first = "Rent is $4,200 [{0}], paid weekly [c1234567]."
    answer, requests = ask(index, SEARCH, first, afterwards, afterwards + " ")
    assert [citation.verified for citation in answer.citations] == [True, False]
    assert "[c1234567]" in answer.text and "Citation 2 is not verified" in answer.notes[0]
    assert len(requests) == 4


def test_a_real_id_that_was_never_shown_is_flagged(index):
    elsewhere = ask(index, VIEW, CITED)[0].citations[0].id
    answer, _ = ask(
        index, SEARCH, f"It is $4,200 [{{0}}] [{elsewhere}].", filter=ACME, k=1, max_repairs=0
    )
    assert [citation.verified for citation in answer.citations] == [True, False]


@pytest.mark.parametrize(
    "wrong",
    ["The rent is $4,900 [{0}].", 'It says "rent is due weekly" [{0}].'],
)
def test_a_failed_check_goes_back_and_shows_if_it_stays(index, wrong):
    mended, requests = ask(index, SEARCH, wrong, CITED)
    assert (mended.citations[0].support, mended.notes) == ("supported", [])
    assert "The passage" in requests[2].messages[-1].text
    (citation,) = (kept := ask(index, SEARCH, wrong, wrong)[0]).citations
    assert citation.wrong and citation.remark in kept.notes[0]


def test_a_citation_of_an_image_alone_says_so(index):
    answer, requests = ask(index, VIEW, "The chart rises [{1}].", images="tool")
    (citation,) = answer.citations
    assert (citation.image_only, citation.verified, citation.page) == (True, False, 2)
    assert "image alone" in answer.notes[0] and len(requests) == 2


@pytest.mark.parametrize("limit", [{"max_images": 2}, {"max_image_pixels": 2_400_000}])
def test_images_are_budgeted_by_count_and_pixels(index, limit):
    answer, requests = ask(index, VIEW, VIEW, VIEW, POINTING, images="tool", **limit)
    results = [message for message in requests[-1].messages if message.type == "tool"]
    assert [isinstance(message.content, list) for message in results] == [False, True, True]
    assert "not shown" in results[0].content
    assert answer.trace[-1].input_tokens < 6000


def test_a_model_that_ignores_tools_and_ids_still_gives_a_cited_answer(index):
    answer, _ = ask(index, "It is $4,200 a month.")
    assert answer.search_calls == 1
    first = answer.citations[0]
    assert (first.quote, first.verified, first.chosen_by) == (PASSAGE, True, "matching")
    assert "cited nothing" in answer.notes[0]


def test_an_invented_answer_is_not_lent_a_verified_citation(index):
    answer, _ = ask(index, "The monthly rent is $1,500.")
    assert answer.citations and not any(citation.verified for citation in answer.citations)


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>[{"name": "view_page", "arguments": PAGE}]</tool_call>',
        'Look.<tool_call>{"name": "view_page", "arguments": PAGE}',
        '{"name": "view_page", "parameters": PAGE}',
    ],
)
def test_a_model_without_tool_support_calls_tools_in_text(index, written):
    written = written.replace("PAGE", '{"document": "acme/report.pdf", "page": "1"}')
    answer = Agent(
        index, FakeListChatModel(responses=[written, "The board met four times."]), max_repairs=0
    ).ask(QUESTION)
    assert [step.tool for step in answer.trace if step.tool] == ["search_evidence", "view_page"]
    assert "The board met four times." in answer.trace[2].passages[0].text


def test_a_small_model_that_finds_nothing_new_is_made_to_answer(index):
    def reply(request):
        written = (
            f'<tool_call>[{{"name": "search_evidence", "arguments": {{"query": "{QUESTION}"}}}}]'
        )
        return written if "Your tools" in request.text else CITED

    answer, requests = ask(index, reply, tool_calls="prompted")
    assert (answer.stop_reason, answer.search_calls, len(requests)) == ("answered", 2, 2)


def test_what_the_conversation_holds_is_not_repeated(index):
    _, requests = ask(index, SEARCH, SEARCH, CITED, filter=ACME)
    assert requests[2].text.count(RENT) == 1 and REPEATED in requests[2].messages[-1].text


def test_old_results_are_trimmed_and_a_repeat_is_then_shown_whole(index):
    answer, requests = ask(index, READ, READ, READ, POINTING, context_tokens=2900)
    last = requests[-1]
    assert TRIMMED in last.text and last.text.count("Rule 7 concerns") == 1
    assert max(estimate_tokens(request.text) for request in requests) < 2900
    assert "trim" in [step.kind for step in answer.trace] and answer.citations[0].verified


def test_a_result_larger_than_the_context_is_cut_and_its_end_cannot_be_cited(index):
    whole = call("read_document", document="acme/lease.md", length=9000)
    rent = ask(index, SEARCH, CITED)[0].citations[0].id
    options = {"tools": ["read_document"], "context_tokens": 1200, "max_repairs": 0}
    answer, requests = ask(index, whole, f"So [{{0}}] [{rent}].", **options)
    assert requests[1].text.endswith(f"</document>\n{CUT}") and RENT not in requests[1].text
    assert [citation.verified for citation in answer.citations] == [True, False]


def test_an_overflow_that_the_server_reports_is_retried_smaller(index):
    answer, requests = ask(index, READ, ContextOverflowError("too long"), POINTING)
    assert answer.stop_reason == "answered" and len(requests[2].text) < len(requests[1].text)


def test_a_follow_up_keeps_the_conversation_and_leaves_the_first_answer_alone(index):
    model = ScriptedChatModel(replies=[SEARCH, CITED, "Twice that [{0}].", "No [{0}]."])
    agent = Agent(index, model)
    first = agent.ask(QUESTION)
    second = agent.ask("And for two months?", after=first)
    assert QUESTION in model.requests[2].text and first.text in model.requests[2].text
    assert (second.citations[0].quote, second.search_calls) == (PASSAGE, 0)
    agent.ask("Is it weekly?", after=first)
    assert "two months?" not in model.requests[3].text
    agent.ask("Say it again.", after=Answer.from_json(first.to_json()))
    assert first.text in model.requests[4].text


def test_one_agent_serves_customers_at_once_and_never_mixes_them(index):
    def reply(request):
        return "See [{0}]." if request.ids else call("search_evidence", query="monthly rent")

    agent = Agent(index, ScriptedChatModel(replies=[reply]), filter=lambda name: {"customer": name})
    with ThreadPoolExecutor(4) as pool:
        answers = list(
            pool.map(lambda name: agent.ask("Rent?", context=name), ["acme", "globex"] * 2)
        )
    assert [answer.citations[0].document[:4] for answer in answers] == ["acme", "glob"] * 2
    assert not any(secret in answers[0].to_json() for secret in SECRETS)
    with pytest.raises(UsageError, match="context"):
        agent.ask("Rent?")
    with pytest.raises(UsageError, match="another filter"):
        agent.ask("Again?", after=answers[0], context="globex")


def test_page_tools_are_offered_only_where_there_are_pages(index):
    assert "search_pages" in ask(index, SEARCH, CITED)[1][0].tools
    only_text = ask(index, SEARCH, CITED, filter={"document": "acme/lease.md"})[1][0].tools
    assert only_text == [
        "search_evidence",
        "search_each",
        "read_document",
        "outline",
        "list_documents",
    ]


def test_sync_async_and_streamed_runs_take_the_same_steps(index):
    def agent():
        return Agent(index, ScriptedChatModel(replies=[[SEARCH, READ], "It is [9].", CITED]))

    async def collect():
        return [event async for event in agent().astream(QUESTION)]

    *steps, answer = agent().stream(QUESTION)
    assert steps == answer.trace == agent().ask(QUESTION).trace == asyncio.run(collect())[:-1]


@pytest.mark.parametrize("blocking", [True, False])
def test_callbacks_see_every_step_under_one_run(index, blocking):
    class Recorder(BaseCallbackHandler):
        def __init__(self):
            self.parents, self.steps = [], []

        def on_chain_start(self, *_, run_id, **__):
            self.root = run_id

        def on_chain_end(self, output, **_):
            self.output = output

        def on_tool_start(self, *_, parent_run_id, **__):
            self.parents.append(parent_run_id)

        on_chat_model_start = on_tool_start

        def on_custom_event(self, name, step, **_):
            self.steps.append(step)

    seen = Recorder()
    agent = Agent(index, ScriptedChatModel(replies=[[SEARCH, READ], "It is [9].", CITED]))
    config = {"callbacks": [seen]}
    if blocking:
        answer = agent.ask(QUESTION, config=config)
    else:
        answer = asyncio.run(agent.aask(QUESTION, config=config))
    assert seen.parents == [seen.root] * 5
    assert seen.steps == answer.trace and seen.output is answer


def test_the_sub_agent_returns_only_evidence_and_its_searches_count(index):
    inner = ScriptedChatModel(
        replies=[SEARCH, call("search_evidence", query="revenue"), "Private musings. [{0}]"]
    )
    answer, requests = ask(index, call("research", question=QUESTION), CITED, search_model=inner)
    result = requests[1].messages[-1].text
    assert RENT in result and "musings" not in result and "Revenue" not in result
    assert (answer.search_calls, answer.inner_search_calls, answer.usage.model_calls) == (2, 2, 5)
    assert answer.citations[0].verified and len(answer.trace[1].inner) == 5


def test_parallel_sub_agents_share_the_search_budget_and_the_filter(index):
    inner = ScriptedChatModel(replies=[until_last_turn(call("search_evidence", query="rent"))])
    research = until_last_turn([call("research", question=QUESTION)] * 3)
    answer, _ = ask(index, research, search_model=inner, max_searches=5, filter=ACME)
    assert (answer.search_calls, answer.stop_reason) == (5, "search_budget")
    assert not any(secret in answer.to_json() for secret in SECRETS)


REPLIES = [
    SEARCH,
    [SEARCH, READ, SEARCH],
    BAD_JSON,
    call("nothing"),
    "",
    "So [7].",
    "Not found.",
    "Yes.",
]


@given(
    replies=st.lists(st.sampled_from(REPLIES), min_size=1, max_size=6),
    max_searches=st.integers(0, 3),
    max_turns=st.integers(1, 6),
    last_turn=st.booleans(),
)
def test_any_model_stays_within_budget_and_sends_well_formed_requests(
    index, replies, max_searches, max_turns, last_turn
):
    answer, requests = ask(
        index, *replies, max_searches=max_searches, max_turns=max_turns, last_turn=last_turn
    )
    assert answer.search_calls <= max_searches and len(requests) <= max_turns
    for request in requests:
        roles = "".join(message.type[0] for message in request.messages)
        assert re.fullmatch("sh(at+|ah)*", roles), roles
        asked = [c["id"] for m in request.messages if m.type == "ai" for c in m.tool_calls]
        assert asked == [m.tool_call_id for m in request.messages if m.type == "tool"]


def test_a_cached_model_is_not_called_again(index):
    model = ScriptedChatModel(replies=[SEARCH, CITED], cache=InMemoryCache())
    first, second = (Agent(index, model).ask(QUESTION) for _ in range(2))
    assert first.citations == second.citations and len(model.requests) == 2


def test_broken_unicode_from_a_user_or_a_model_still_gives_an_answer_that_saves(index):
    replies = [call("search_evidence", query="rent \ud83d"), SEARCH, "So \ud83d [{0}]."]
    answer = Agent(index, ScriptedChatModel(replies=replies)).ask("Rent \udcff?")
    assert Answer.from_json(answer.to_json()).citations[0].verified


def test_mistakes_in_setting_up_are_named(index):
    model = ScriptedChatModel(replies=["x"])
    others = Agent(index).tools
    for options, reason in [
        ({"max_turns": 0}, "max_turns"),
        ({"images": True}, "images"),
        ({"tools": others, "filter": ACME}, "cannot bind"),
        ({"tools": ["search_evidence", *others]}, "share a name"),
    ]:
        with pytest.raises(UsageError, match=reason):
            Agent(index, model, **options)
    with pytest.raises(UsageError, match="empty"):
        Agent(index, model).ask(" ")


def test_results_that_did_not_fit_are_not_called_missing(index):
    model = ScriptedChatModel(replies=[call("search_evidence", query=QUESTION), "It is low."])
    answer = Agent(index, model, context_tokens=100).ask(QUESTION)
    assert not answer.citations and "fitted in the model's context" in answer.notes[-1]


def failing_tool(error, **metadata):
    @tool
    def search_crm(query: str) -> str:
        """Search the customer records."""
        raise error

    search_crm.metadata = metadata
    return search_crm


CRM = call("search_crm", query="rent")


@pytest.mark.parametrize("error", [KeyError("down " * 999), UsageError("down")])
def test_an_exception_from_a_users_tool_goes_back_to_the_model(index, error, caplog):
    tools = ["search_evidence", failing_tool(error)]
    answer, _ = ask(index, CRM, SEARCH, CITED, tools=tools)
    [failed] = [step for step in answer.trace if step.error]
    assert (answer.stop_reason, answer.citations[0].verified) == ("answered", True)
    assert failed.text.startswith(f"The tool search_crm failed: {type(error).__name__}")
    assert len(failed.text) <= 500
    assert caplog.records[-1].exc_info[1] is error
    agent = Agent(index, ScriptedChatModel(replies=[CRM] * 3 + ["Not found."] * 2), tools=tools)
    assert asyncio.run(agent.aask(QUESTION)).stop_reason == "malformed_calls"


def test_some_tool_failures_are_still_raised(index):
    with pytest.raises(KeyboardInterrupt):
        ask(index, CRM, tools=[failing_tool(KeyboardInterrupt())])
    with pytest.raises(OSError, match="down"):
        ask(index, CRM, tools=[failing_tool(OSError("down"), raise_errors=True)])
    with pytest.raises(UsageError, match="search_crm failed: OSError: down"):
        Agent(None, tools=[failing_tool(OSError("down"))]).ask(QUESTION)
    [bound] = create_tools(index, filter=lambda name: {"customer": name}, names=["search_evidence"])

    @tool
    def search_crm(query: str) -> str:
        """Search through a tool that needs a filter."""
        return bound.invoke(query)

    with pytest.raises(UsageError, match="context"):
        ask(None, CRM, tools=[search_crm])
