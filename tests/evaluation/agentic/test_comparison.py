import json

import lxml.html
import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from agentkit import EvidenceRetriever
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import UsageError
from agentkit.evaluation import agentic, baseline, evaluate_retrieval
from agentkit.evaluation.agentic import Experiment, Settings
from agentkit.evaluation.labels import LabelledQuestion
from tests.support.benchmarks import CORPUS, with_questions

# It gives neither offsets nor our metadata keys, and only ever finds the ferry.
FERRY_ONLY = RunnableLambda(lambda _: [Document(CORPUS["21"], metadata={"source": "21"})])


def against_ferry_only(benchmark, index):
    trial = Experiment(benchmark, index)
    return agentic.compare([trial.run("bm25"), trial.run(FERRY_ONLY, name="mine")])


def test_differences_are_paired_by_question(browsecomp):
    comparison = against_ferry_only(*browsecomp)
    assert comparison.differences["mine"]["recall"] == (0.5, 0, 1, 2)
    assert comparison.scores[1].summary["causes"] == {"wrong document": 1}
    assert "mine" in comparison._repr_html_()


def test_a_users_retriever_is_asked_afresh_and_the_model_only_where_its_results_changed(browsecomp):
    model = ScriptedChatModel(replies=[call("search_evidence", query="it"), "It is so [{0}]."])
    trial = Experiment(*browsecomp, Settings(model=model, tools="evidence", concurrency=1))
    for _ in range(2):
        trial.run(FERRY_ONLY, name="mine")
    assert len(model.requests) == 4
    model.replies[0] = model.replies[1]
    run = trial.run(RunnableLambda(lambda _: [Document(CORPUS["31"])]), name="mine")
    assert run.attempt(run.questions[0]).retrieved == {"31"}
    assert len(model.requests) == 6


def test_unlike_runs_are_refused(browsecomp):
    benchmark, index = browsecomp
    first = Experiment(benchmark, index).run("bm25")
    for other, reason in [
        (Experiment(benchmark, index, Settings(k=2)), r"agent\.k"),
        (Experiment(benchmark.sample(1), index), r"benchmark\.questions"),
    ]:
        with pytest.raises(UsageError, match=reason):
            agentic.compare([first, other.run(FERRY_ONLY)])
    second = Experiment(benchmark, index).run(FERRY_ONLY)
    judge = agentic.load_judge(ScriptedChatModel(replies=["correct: yes"]))
    agentic.score(second, judge)
    agentic.compare([first, second])
    assert second.last_judge() == judge.name
    next((second.folder / "answers").iterdir()).unlink()
    with pytest.raises(UsageError, match="unfinished"):
        agentic.compare([first, second])


def test_nothing_meant_for_sharing_quotes_a_private_benchmark(browsecomp):
    comparison = against_ferry_only(*browsecomp)
    folder = comparison.scores[0].run.folder
    files = [folder / "summary.json", folder / "run.json", *(folder / "official").glob("*.json")]
    shared = [agentic.report_html(comparison), json.dumps(comparison.to_dict())]
    shared += [repr(comparison), comparison._repr_html_(), repr(Experiment(*browsecomp))]
    for text in [*shared, *(file.read_text() for file in files)]:
        assert not any(word in text for word in ("Orin", "vermilion", "passengers", "ninety"))


def test_the_report_is_self_contained_and_shows_text_as_text(browsecomp):
    benchmark, index = browsecomp
    question = "<script>alert(1)</script> <img src=x> Brin ferry?"
    tasks = [
        LabelledQuestion(id="<b>", text=question, answers=("<i>ninety</i>",), documents=["21"])
    ]
    html = agentic.report_html(
        against_ferry_only(with_questions(benchmark, tasks, private=False), index)
    )
    page = lxml.html.fromstring(html)
    assert not page.xpath("//script | //i | //link | //*[@href]")
    assert question in page.text_content() and CORPUS["21"] in page.text_content()
    assert [source[:15] for source in page.xpath("//@src")] == ["data:image/png;"]


def test_a_weak_match_is_a_refusal(browsecomp):
    benchmark, index = browsecomp
    asked = [
        *benchmark.dataset.questions[1:],
        LabelledQuestion(id="0", text="?", unanswerable=True),
    ]
    weak = RunnableLambda(lambda _: [Document(CORPUS["21"], metadata={"weak": True})])
    trial = Experiment(with_questions(benchmark, asked), index)
    comparison = agentic.compare([trial.run(weak, name="weak"), trial.run(FERRY_ONLY, name="sure")])
    causes = [[row.cause for row in scores.rows] for scores in comparison.scores]
    assert causes == [["refusal", None], [None, "should have refused"]]


def test_a_citation_that_does_not_bear_out_its_claim_lowers_support(browsecomp):
    def reply(request):
        if not request.ids:
            return call("search_evidence", query="ferry")
        number = "ninety" if "How many" in request.text else 40
        return f"The Brin ferry carries {number} passengers [{{0}}]."

    settings = Settings(model=ScriptedChatModel(replies=[reply]), tools="evidence")
    scores = agentic.score(Experiment(*browsecomp, settings).run(FERRY_ONLY))
    assert [row.figures["citation_support"] for row in scores.rows] == [0, 1]


def test_an_unconfirmed_citation_is_reported_apart_from_the_confirmed_ones(browsecomp):
    def reply(request):
        if not request.ids:
            return call("search_evidence", query="ferry")
        fact = "carries ninety passengers" if "How many" in request.text else "is painted green"
        return f"The Brin ferry {fact} [{{0}}]."

    settings = Settings(model=ScriptedChatModel(replies=[reply]), tools="evidence")
    scores = agentic.score(Experiment(*browsecomp, settings).run(FERRY_ONLY))
    assert [row.figures["citation_support"] for row in scores.rows] == [0, 1]
    assert [row.figures["citation_unconfirmed"] for row in scores.rows] == [1, 0]


def test_any_retriever_serves_both_kinds_of_run(browsecomp):
    benchmark, index = browsecomp
    for retriever in (FERRY_ONLY, EvidenceRetriever(index=index), baseline("bm25", index), "bm25"):
        report = evaluate_retrieval(benchmark.dataset, retriever)
        scores = agentic.score(Experiment(benchmark, index).run(retriever))
        assert report.scores["2"]["DocumentRecall@5"] == scores.rows[1].figures["recall"] == 1
        assert "Orin" not in json.dumps(report.to_dict())


def test_the_official_scorer_never_takes_one_runs_verdicts_for_anothers(browsecomp, tmp_path):
    def cache_keys(retriever):
        run = agentic.score(
            Experiment(*browsecomp).run(retriever, tmp_path / "run", name="mine")
        ).run
        return {
            file.parts[file.parts.index("runs") + 1 : -1] for file in run.exports.rglob("run_*")
        }

    other = RunnableLambda(lambda _: [Document(CORPUS["31"])])
    first, again, second = map(cache_keys, (FERRY_ONLY, FERRY_ONLY, other))
    assert first == again != second and len(second) == 1
