import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.checkpoint.memory import InMemorySaver

from agentkit import create_tools
from agentkit.agent import check_citations, search_agent_tool
from agentkit.agent.middleware import ImagePlacement
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import UsageError
from tests.support.customers import QUESTION, RENT, SECRETS

EXAMPLES = {
    "search_evidence": {"query": QUESTION},
    "search_pages": {"query": "revenue by region"},
    "search_each": {"query": QUESTION},
    "view_page": {"document": "acme/report.pdf", "page": 2},
    "read_document": {"document": "acme/lease.md", "find": "deposit"},
    "outline": {"document": "acme/lease.md"},
    "list_documents": {},
}
ASKED = {"messages": [("user", QUESTION)]}


@pytest.mark.parametrize("name", EXAMPLES)
class EachTool:
    @pytest.fixture(autouse=True)
    def choose(self, name, index):
        self.chosen = create_tools(index, names=[name], images=True)[0]

    @property
    def tool_constructor(self):
        return self.chosen

    @property
    def tool_invoke_params_example(self):
        return EXAMPLES[self.chosen.name]


class TestUnitSuite(EachTool, ToolsUnitTests):
    pass


class TestIntegrationSuite(EachTool, ToolsIntegrationTests):
    pass


@dataclass
class Session:
    customer: str | None


def by_customer(session):
    return {"customer": session.customer}


def every_tool():
    return ScriptedChatModel(
        replies=[[call(name, **arguments) for name, arguments in EXAMPLES.items()], "Done."]
    )


def test_create_agent_answers_and_its_saved_citations_can_be_checked(index):
    model = ScriptedChatModel(
        replies=[call("search_evidence", query=QUESTION), "It is $4,200 [{0}] [c0000000]."]
    )
    agent = create_agent(model, create_tools(index), checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    agent.invoke(ASKED, thread)
    messages = agent.get_state(thread).values["messages"]
    good, invented = check_citations(messages[-1].text, messages, index=index)
    assert (good.verified, good.document) == (True, "acme/lease.md") and RENT in good.quote
    assert not invented.verified


@pytest.mark.parametrize("blocking", [True, False])
def test_one_tool_set_serves_each_customer_by_runtime_context(index, blocking):
    agent = create_agent(
        every_tool(), create_tools(index, filter=by_customer), context_schema=Session
    )

    def shown(customer):
        context = Session(customer)
        if blocking:
            return str(agent.invoke(ASKED, context=context)["messages"][2:])
        return str(asyncio.run(agent.ainvoke(ASKED, context=context))["messages"][2:])

    acme, globex = shown("acme"), shown("globex")
    assert "4,200" in acme and not any(secret in acme for secret in SECRETS)
    assert "9,999" in globex and "4,200" not in globex and "71 million" not in globex


@pytest.mark.parametrize(
    ("scope", "context"),
    [
        (by_customer, None),
        (by_customer, Session(None)),
        (lambda session: session["customer"], {}),
        (lambda session: None, Session("acme")),
        (lambda session: {}, Session("acme")),
    ],
)
def test_a_required_filter_that_is_missing_fails_the_call(index, scope, context):
    with pytest.raises(UsageError):
        create_agent(every_tool(), create_tools(index, filter=scope)).invoke(ASKED, context=context)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_required_filter_fails_outside_a_graph_too(index, name):
    with pytest.raises(UsageError, match="context"):
        create_tools(index, filter=by_customer, names=[name])[0].invoke(EXAMPLES[name])


def test_the_sub_agent_takes_its_filter_from_the_runtime_context(index):
    inner = ScriptedChatModel(replies=[call("search_evidence", query="rent"), "[{0}]"])
    outer = ScriptedChatModel(replies=[call("research", question="rent?"), "It is [{0}]."])
    agent = create_agent(outer, [search_agent_tool(index, inner, filter=by_customer)])
    messages = agent.invoke(ASKED, context=Session("globex"))["messages"]
    (citation,) = check_citations(messages[-1].text, messages)
    assert "Rent is $9,999." in citation.quote and "4,200" not in str(messages)


def test_middleware_moves_images_out_of_tool_messages(index):
    model = ScriptedChatModel(replies=[call("view_page", **EXAMPLES["view_page"]), "Done."])
    tools = create_tools(index, images=True)
    create_agent(model, tools, middleware=[ImagePlacement("user")]).invoke(ASKED)
    *_, result, images = model.requests[1].messages
    assert isinstance(result.content, str)
    assert (images.type, images.content[1]["type"]) == ("human", "image")
