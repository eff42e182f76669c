import subprocess
import sys

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from agentkit import Agent, Index
from agentkit.agent import answer_html
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import UsageError
from agentkit.tools import retriever_tool
from tests.support.chat_server import chat_server
from tests.support.customers import QUESTION


def test_quotes_the_best_hit_with_its_evidence_and_says_so(lease_index):
    question = "When does the lease of 5 Park Avenue end?"
    answer, hit = Agent(lease_index).ask(question), lease_index.search(question)[0]
    assert (answer.text, answer.stop_reason, answer.search_calls) == (hit.passage.text, "quoted", 1)
    best, *evidence = answer.citations
    assert best.quote[slice(*best.mark)] == hit.text and all(c.verified for c in answer.citations)
    assert [(c.quote, c.line, c.role) for c in evidence] == [
        (span.text, span.line, span.role) for span in hit.evidence if span.text not in answer.text
    ]
    assert "No language model" in answer.notes[0]


def test_says_when_nothing_matches(index):
    answer = Agent(index).ask("xylophone quasar")
    assert (answer.stop_reason, answer.abstained, answer.citations) == ("no_match", True, [])


def test_says_when_the_match_is_weak():
    hit = Document("", metadata={"document": "a.md", "text": "Hardly related.", "weak": True})
    answer = Agent(None, tools=[retriever_tool(RunnableLambda(lambda query: [hit]))]).ask(QUESTION)
    assert (answer.stop_reason, answer.text) == ("weak_match", "Hardly related.")
    assert "Nothing matches well" in answer.notes[1]
    page = answer_html(answer)
    assert "nearest match" in page and "verified" not in page and "badge good" not in page


def test_ask_without_a_model_imports_no_langchain(index, tmp_path):
    words = ["ask", QUESTION, "--index", str(index.path), "--html", str(tmp_path / "a.html")]
    program = f"import sys, agentkit.cli; agentkit.cli.main({words!r}); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "$4,200" in printed and "langchain" not in printed and "langgraph" not in printed


def test_a_question_lists_no_documents(index, monkeypatch):
    with index.read() as view:
        monkeypatch.delattr(type(view), "documents")
    model = ScriptedChatModel(replies=[call("search_evidence", query=QUESTION), "See [{0}]."])
    assert Agent(index, model).ask(QUESTION).citations[0].verified


def test_a_follow_up_is_refused(index):
    with pytest.raises(UsageError, match="needs a model"):
        Agent(index).ask("And the deposit?", after=Agent(index).ask(QUESTION))


def test_a_chat_keeps_its_subject_until_a_question_has_its_own(tmp_path):
    documents = tmp_path / "documents"
    documents.mkdir()
    for name, home in {"a": "4 Alder Row", "b": "8 Moss Gate"}.items():
        text = f"The Landlord lets {home}.\n\n## Rent\n\nThe rent is $910.\n\n## Roof\n\n"
        (documents / f"{name}.md").write_text(text + "The Landlord mends the roof.")
    (documents / "staff.md").write_text("Staff get 26 days of annual leave.")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(documents, progress=False)

        def source(*questions):
            return Agent(index).ask([("user", each) for each in questions]).citations[0].document

        alder, moss = "What is the rent at 4 Alder Row?", "What is the rent at 8 Moss Gate?"
        roof, leave = "Does the Landlord mend the roof?", "How much annual leave do staff get?"
        assert source(alder, roof) == source(moss, alder) == source("Hello", alder) == "a.md"
        assert (
            source(alder, moss.lower())
            == source(alder, moss, roof, "Who mends the roof?")
            == "b.md"
        )
        assert source(alder, leave) == source("Hello", "annual leave") == "staff.md"
        with pytest.raises(UsageError, match="needs a model"):
            source(alder, "And in 2026?")

        boats = (f"## {name}\n\nThe fare is ${len(name)}.\n\n" for name in ("Puffin", "Tern"))
        (documents / "boats.md").write_text("# Boats\n\n" + "".join(boats))
        index.add(documents, progress=False)
        with pytest.raises(UsageError, match="needs a model"):
            source("Tell me about the Tern.", "What is the fare?")


def test_no_provider_is_called_by_default_even_with_keys_at_hand(index, monkeypatch):
    with chat_server("Hello.") as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_API_KEY", "key")
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        assert Agent(index).ask(QUESTION).model is None
        with pytest.raises(UsageError, match="provider:name"):
            Agent(index, "gpt-5")
    assert server.bodies == []
