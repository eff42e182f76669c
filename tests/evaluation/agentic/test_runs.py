import json
import re
import subprocess
import sys
from threading import Barrier, Event

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.rate_limiters import InMemoryRateLimiter

from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import ServiceError, SourceError, UsageError
from agentkit.evaluation.agentic import Experiment, Prices, SavedRun, Settings, load_judge, score
from agentkit.evaluation.agentic.browsecomp import final_response
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.index import Index
from tests.support.benchmarks import CORPUS, pdf_server, with_questions, write_madqa
from tests.support.chat_server import chat_server

LIGHTHOUSE = "Explanation: Painted [11], in [1911].\nExact Answer: vermilion\nConfidence: 90%"
FERRY = "Explanation: A guess [31].\nExact Answer: forty\nConfidence: 70%"


def experiment(data, *replies, **settings):
    model = ScriptedChatModel(replies=replies)
    return Experiment(*data, Settings(**{"model": model, "concurrency": 1, **settings})), model


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_the_official_protocol_and_its_files(browsecomp, tokenizer, tmp_path):
    trial, model = experiment(
        browsecomp,
        call("search", query="vermilion"),
        call("get_document", docid="12"),
        LIGHTHOUSE,
        call("search", query="Arle market"),
        FERRY,
        snippet_tokenizer=tokenizer,
        get_document=True,
    )
    summary = score(trial.run("bm25", tmp_path, trec_depth=1000)).summary

    [hit] = json.loads(model.requests[1].messages[-1].text)
    assert (hit["docid"], hit["snippet"].split()) == ("11", CORPUS["11"].split()[:512])
    assert json.loads(model.requests[2].messages[-1].text) == {"docid": "12", "text": CORPUS["12"]}
    means = {name: share["mean"] for name, share in summary["metrics"].items() if share}
    assert (means["accuracy"], means["recall"], means["search_calls"]) == (0.5, 0.25, 1)
    assert (means["citation_precision"], means["citation_recall"]) == (0.5, 0.25)
    assert summary["calibration_error"] == pytest.approx(0.5)
    assert summary["setup"]["agent"]["tools"] == "official"

    exports = tmp_path / "official"
    runs = {run["query_id"]: run for run in map(read, exports.glob("runs/*/*"))}
    assert runs["1"]["tool_call_counts"] == {"search": 1, "get_document": 1}
    assert runs["1"]["retrieved_docids"] == ["11"]
    assert final_response(runs["1"]) == LIGHTHOUSE
    leaderboard = read(exports / "evaluation_summary.json")
    assert (leaderboard["Accuracy (%)"], leaderboard["Recall (%)"]) == (50, 25)
    assert leaderboard["Calibration Error (%)"] == 0
    assert read(exports / "citation_summary.json")["precision_pct"] == 25
    assert (exports / "retrieval.trec").read_text().splitlines()[-1] == "2 Q0 21 1 1 bm25"
    assert read(exports / "retrieval_summary.json")["Evidence Recall@5"] == 100


def test_the_official_protocol_forces_no_answer_at_a_limit(browsecomp, tokenizer):
    trial, model = experiment(
        browsecomp, call("search", query="ferry"), snippet_tokenizer=tokenizer, max_turns=2
    )
    summary = score(trial.run()).summary
    assert summary["failed"] == dict.fromkeys("12", "no answer: turn_budget")
    assert summary["metrics"]["recall"]["mean"] == 0.5
    assert all(request.tools == ["search"] for request in model.requests)


def test_the_evidence_tools_cite_docids_in_the_run_files(browsecomp):
    reply = "It is vermilion [{0}].\nExact Answer: vermilion\nConfidence: 80%"
    trial, _ = experiment(
        browsecomp, call("search_evidence", query="painted vermilion"), reply, tools="evidence"
    )
    scores = score(trial.run())
    assert scores.rows[0].attempt.response.startswith("It is vermilion [11].")
    assert [row.correct for row in scores.rows] == [True, False]
    assert scores.rows[0].attempt.model_calls == 2, "A stated confidence is no claim to repair."
    run = read(next(scores.run.exports.glob("runs/*/*")))
    assert (run["metadata"]["tools"], run["tool_call_counts"]) == ("evidence", {"search": 1})


def test_the_products_fallback_quote_earns_a_silent_model_nothing(browsecomp):
    trial, _ = experiment(
        browsecomp, call("search_evidence", query="vermilion"), tools="evidence", max_turns=2
    )
    assert score(trial.run()).summary["metrics"]["accuracy"]["mean"] == 0


def test_an_answer_that_cites_nothing_is_still_judged(browsecomp):
    reply = "Exact Answer: ninety\nConfidence: 73%"
    trial, _ = experiment(
        browsecomp, call("search_evidence", query="Arle market"), reply, reply, tools="evidence"
    )
    row = score(trial.run("bm25")).rows[1]
    assert row.correct and not row.attempt.citations


@pytest.mark.parametrize("out", [False, True])
def test_a_pdf_that_arrives_late_costs_only_the_calls_that_it_changes(cli, tmp_path, out):
    board, ferry = (("search_pages", {"query": query}) for query in ("chairs", "ferry"))
    answers = [f"See [{{0}}].\nExact Answer: {answer}" for answer in ("Ina Voss", "Arle | Brin")]
    with (
        pdf_server({"routes.pdf": [404]}) as (links, _),
        chat_server(board, answers[0], ferry, "Not found.", answers[1]) as server,
    ):
        command = ["eval", "madqa", write_madqa(tmp_path / "data", links=links), "--json"]
        command += ["--preset", "keyword", "--model", "m", "--base-url", server.url]
        command += ["--concurrency", "1", *["--out", tmp_path / "run"] * out]
        first, second, third = (cli(*command) for _ in range(3))
    assert first.json()["missing_documents"] == ["routes.pdf"]
    assert len(server.bodies) == 5 and third.json() == second.json()
    assert second.json()["metrics"]["judged_accuracy"]["mean"] == 1
    assert (second.json()["missing_documents"], second.json()["usage"]["model_calls"]) == ([], 4)
    [kept] = re.findall(r"since the run in (.*), which is kept", second.err)
    assert cli("eval", "score", kept, "--json").json() == first.json() | {"run": kept}


@pytest.mark.parametrize("out", [None, "run"])
def test_more_questions_and_other_scores_repeat_no_reply_or_verdict(
    browsecomp, tokenizer, tmp_path, out
):
    benchmark = browsecomp[0]
    script = [call("search", query="lighthouse vermilion"), LIGHTHOUSE, FERRY]
    model, judge = ScriptedChatModel(replies=script), ScriptedChatModel(replies=["correct: yes"])
    settings = Settings(model=model, snippet_tokenizer=tokenizer, mode="keyword")
    documents = [Document(text, id=id_) for id_, text in CORPUS.items()]
    outputs = []
    with Index(tmp_path / "index", preset="keyword") as index:
        for size in (1, 2):
            index.add(documents[: 2 + size])
            trial = Experiment(
                with_questions(benchmark, benchmark.dataset.questions[:size]), index, settings
            )
            scores = score(trial.run(folder=out and tmp_path / out), load_judge(judge))
            outputs.append(scores.rows[0].attempt.steps[0].output)
    assert outputs[0] != outputs[1]
    assert (len(model.requests), len(judge.requests)) == (3, 2)


def test_documents_are_ranked_by_maxsim(browsecomp, tokenizer, tmp_path):
    benchmark, _ = browsecomp
    model = "tokens:sentence-transformers/all-MiniLM-L6-v2"
    with Index(tmp_path / "index", preset="keyword", page_model=model) as index:
        trial = Experiment(
            benchmark, index, Settings(tools="official", snippet_tokenizer=tokenizer)
        )
        index.add(benchmark.documents(), pages=trial.needs_pages(["maxsim"]))
        run = trial.run("maxsim")
    assert run.attempt(run.questions[1]).shown[0].document == "21"
    assert run.setup.retriever.models["query_page_identity"]["revision"]


@pytest.mark.parametrize("pages_as", ["text", "images", "both"])
def test_the_page_agent_and_its_predictions(madqa, pages_as):
    trial, model = experiment(
        madqa,
        call("search_pages", query="who chairs"),
        "She does [{0}].\nExact Answer: Ina Voss",
        call("search_pages", query="harbour"),
        call("search_pages", query="ferry calls"),
        "Not found.",
        pages_as=pages_as,
        k=2,
    )
    scores = score(trial.run("bm25"))
    request = model.requests[1]
    blocks = [block["type"] for message in request.messages for block in message.content_blocks]
    assert ("image" in blocks) == (pages_as != "text")
    assert ("Ina Voss" in request.text) == (pages_as != "images")

    lines = (scores.run.exports / "predictions.jsonl").read_text().splitlines()
    first, second = map(json.loads, lines)
    assert (first["answer"], second["answer"]) == (["Ina Voss"], [])
    assert first["citations"] == [{"file": "minutes.pdf", "page": 2}]
    summary, results = scores.summary, read(scores.run.exports / "results.json")["overall"]
    assert summary["metrics"]["page_f1"]["mean"] == results["page_f1"] == 0.5
    assert summary["wasted_effort"] == results["wasted_effort_ratio"] == 2
    assert summary["kuiper"] == results["kuiper_stat"] == 0.5
    assert summary["by_hop_type"]["single"]["metrics"]["anls"]["mean"] == 1
    assert summary["causes"] == {"refusal": 1}


def test_a_list_answer_is_split_into_items(madqa):
    reply = "At both [{0}] [{1}].\n**Exact Answer:** Brin | Arle [{0}]"
    trial, _ = experiment(madqa, call("search_pages", query="ferry calls"), reply, k=2)
    figures = score(trial.run()).rows[1].figures
    assert (figures["anls"], figures["page_f1"], figures["judged_accuracy"]) == (1, 1, 1)


def test_a_failed_question_is_wrong_and_listed_and_then_resumes_where_it_was(browsecomp, tokenizer):
    search = call("search", query="lighthouse")
    script = [search, RuntimeError("echo: Orin lighthouse"), FERRY, LIGHTHOUSE]
    trial, model = experiment(browsecomp, *script, snippet_tokenizer=tokenizer)
    summary = score(trial.run()).summary
    assert list(summary["failed"]) == ["1"]
    assert "Orin" not in json.dumps(summary)
    assert summary["metrics"]["accuracy"] | {"low": 0} == {
        "mean": 0,
        "low": 0,
        "high": 0,
        "size": 2,
    }
    assert summary["metrics"]["recall"]["mean"] == 0.5

    summary = score(trial.run()).summary
    assert (summary["failed"], summary["metrics"]["accuracy"]["mean"]) == ({}, 0.5)
    trial.run()
    assert len(model.requests) == len(script)


def test_a_killed_run_resumes_with_no_repeated_model_call(cli, madqa, madqa_copy, tmp_path):
    search, answer = ("search_pages", {"query": "board"}), "See [{0}].\nExact Answer: Ina Voss"
    again = ("search_pages", {"query": "ferry"})
    with chat_server(search, answer, search, again, "never read", answer) as server:
        reached, killed, respond = Event(), Event(), server.answer

        def hang_on_the_fifth(path, body):
            if len(server.bodies) == 5:
                reached.set()
                killed.wait(60)
            return respond(path, body)

        server.answer = hang_on_the_fifth
        command = ["eval", "madqa", madqa_copy, "--index", madqa[1].path, "--out", tmp_path / "run"]
        command += ["--model", "m", "--base-url", server.url, "--reasoning-effort", "high"]
        command += ["--concurrency", "1", "--prices", "2", "10", "--json", "--retriever", "bm25"]
        with subprocess.Popen([sys.executable, "-m", "agentkit", *map(str, command)]) as process:
            try:
                while not reached.wait(0.1):
                    assert process.poll() is None
                assert "Another process" in cli("eval", "score", tmp_path / "run").err
            finally:
                process.kill()
        killed.set()
        assert cli("eval", "score", tmp_path / "run", "--json").json()["failed"] == {
            "d1": "not run"
        }
        resumed = cli(*command)
    assert resumed.status == 0
    # Only the call that the kill left unanswered is sent again.
    assert len(server.bodies) == 6 and server.bodies[5] == server.bodies[4]
    assert server.bodies[0]["reasoning_effort"] == "high"
    usage = resumed.json()["usage"]
    assert (usage["model_calls"], usage["input_tokens"], usage["output_tokens"]) == (5, 500, 50)
    assert usage["cost"] == pytest.approx(0.0015)


def test_questions_run_side_by_side_under_one_rate_limit(browsecomp, tokenizer, monkeypatch):
    both, limiters = Barrier(2), []
    monkeypatch.setattr(InMemoryRateLimiter, "acquire", lambda self, **_: limiters.append(self))

    def meet(_request):
        both.wait(60)
        return FERRY

    trial, _ = experiment(
        browsecomp, meet, snippet_tokenizer=tokenizer, concurrency=2, requests_per_minute=30
    )
    assert not score(trial.run()).summary["failed"]
    assert [limiter.requests_per_second for limiter in limiters] == [0.5, 0.5]
    assert limiters[0] is limiters[1]


def test_a_dead_service_stops_the_run_early(browsecomp):
    benchmark, index = browsecomp
    many = with_questions(
        benchmark, [LabelledQuestion(id=str(n), text=f"Q{n}") for n in range(200)]
    )
    trial, model = experiment((many, index), ConnectionError("refused"), tools="evidence")
    with pytest.raises(ServiceError, match="10 failed questions in a row"):
        trial.run()
    assert len(model.requests) < 200


def test_a_run_records_what_made_it_and_is_rejudged_without_its_data(browsecomp, tokenizer):
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    trial, _ = experiment(
        browsecomp,
        AIMessage(FERRY, usage_metadata=usage),
        snippet_tokenizer=tokenizer,
        prices=Prices(input=1, output=10),
    )
    folder = trial.run().folder
    manifest = read(folder / "run.json")
    assert "Exact Answer" in manifest["setup"]["agent"]["prompt"]
    assert manifest["index"] == str(browsecomp[1].path) and manifest["versions"]["agentkit"]
    assert (folder / ".gitignore").read_text().endswith("*\n")

    assert score(folder).summary["metrics"]["accuracy"]["mean"] == 0
    lenient = load_judge(ScriptedChatModel(replies=["correct: yes\nconfidence: 70"]))
    summary = score(folder, lenient).summary
    assert (summary["metrics"]["accuracy"]["mean"], summary["usage"]["cost"]) == (1, 0.004)
    assert read(folder / "official/evaluation_summary.json")["Accuracy (%)"] == 100


def test_a_folder_is_never_reused_for_other_work(browsecomp, tmp_path):
    Experiment(*browsecomp).run("bm25", tmp_path / "run")
    with pytest.raises(UsageError, match=r"agent\.k \(5 and 3\)"):
        Experiment(*browsecomp, Settings(k=3)).run("bm25", tmp_path / "run")
    with pytest.raises(UsageError, match="not empty and is not a run"):
        Experiment(*browsecomp).run("bm25", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 2}', "Upgrade"), ("{", "not JSON"), ("{}", "setup")]
)
def test_an_unreadable_run_says_why(tmp_path, content, message):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(SourceError, match=message):
        SavedRun(tmp_path)


def test_another_benchmarks_index_is_refused(browsecomp, madqa):
    with pytest.raises(UsageError, match="none of the labelled documents"):
        Experiment(browsecomp[0], madqa[1]).run()
