import json
import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from agentkit import EvidenceRetriever, Index
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation import baseline, evaluate_retrieval, generate, load_dataset, sweep
from agentkit.evaluation.baselines import RECIPES, Baselines
from agentkit.evaluation.chunks import Chunks, recursive, whole
from agentkit.evaluation.labels import LabelledQuestion, Region
from agentkit.evaluation.matching import Placer
from agentkit.sources import parse_text


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(generate(tmp_path_factory.mktemp("set"), documents=12, questions=12))


@pytest.fixture(scope="module")
def small(dataset, tmp_path_factory):
    """Three documents, for the tests that run a model."""
    folder = tmp_path_factory.mktemp("small")
    questions = dataset.questions[:3]
    for question in questions:
        name = question.documents[0]
        (folder / name).write_bytes((dataset.corpus / name).read_bytes())
    return replace(dataset, corpus=folder, questions=questions)


def test_a_retriever_that_returns_the_labels_is_perfect(dataset):
    texts = {id_: parsed.text for id_, parsed in dataset.parsed()}
    questions = {question.text: question for question in dataset.questions}

    def oracle(query):
        labels = [*questions[query].answer_spans, *questions[query].evidence_spans]
        return [
            Document(texts[d][s:e], metadata={"source": d, "start_index": s}) for d, s, e in labels
        ]

    report = evaluate_retrieval(dataset, RunnableLambda(oracle))
    assert {e.mean for name, e in report.metrics.items() if "@1" not in name[-2:]} == {1}
    assert report["Answer@1"].mean == 1 and not report.misses
    assert len(report.by_capability) == 12
    assert "at most 3 results" in report.notes[0]


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text, id_: Document(text, metadata={"source": f"C:\\Users\\me\\corpus\\{id_}"}),
        lambda text, id_: Document(f"Title: {id_}\n\n{text}", id=id_),
        lambda text, id_: Document(
            text.replace("\n", "\r\n"), metadata={"source": id_, "start_index": 3}
        ),
        lambda text, id_: Document(" ".join(text.split()).lower(), metadata={"doc_id": id_}),
    ],
)
def test_chunks_without_offsets_score_as_those_with_them(dataset, disguise):
    ours = baseline("bm25", dataset, k=500)
    theirs = ours | RunnableLambda(
        lambda hits: [disguise(h.page_content, h.metadata["document"]) for h in hits]
    )
    expected, report = (evaluate_retrieval(dataset, retriever) for retriever in (ours, theirs))
    assert report.scores == expected.scores
    assert report.compare(expected).differences["Sufficient"][:3] == (0, 0, 0)


def test_a_chunk_gets_no_credit_for_a_place_that_it_may_not_have():
    first, second = "Rent is due monthly. The flat is blue.", "Rent is due monthly. It has a roof."
    placer = Placer({"a": parse_text(first), "b": parse_text(second)})
    assert placer.place(Document("It has a roof.")).document == "b"
    assert placer.place(Document("Rent is due monthly.")).document not in ("a", "b")
    assert placer.place(Document("It has a roof.", metadata={"source": "c"})).document == "b"
    summary = placer.place(Document("A summary in other words", metadata={"source": "a"}))
    assert (summary.document, summary.end) == ("a", 0)
    assert placer.tally == {"placed": 2, "unknown": 1, "unplaced": 1}
    offsets = {"source": "a", "start": 21, "end": 38, "evidence": [{"start": 0, "end": 20}]}
    assert placer.place(Document("The flat is blue.", metadata=offsets)).evidence[0].end == 20


def test_another_parsers_page_is_found():
    page = "Revenue grew by five percent in the northern region. "
    placer = Placer(
        {"a.pdf": parse_text(page * 2, pages=[(0, len(page)), (len(page), 2 * len(page))])}
    )
    garbled = page.replace("five", "ﬁve").replace("northern", "north-\nern")
    for metadata in ({"source": "a.pdf", "page": 1}, {"document": "a.pdf", "page": 2}):
        for content in (garbled, ""):
            assert placer.place(Document(content, metadata=metadata)).page == 2


def test_an_index_and_its_retriever_score_alike(dataset, tmp_path):
    with Index(tmp_path, preset="keyword") as index:
        report = evaluate_retrieval(dataset, index)
        assert evaluate_retrieval(dataset, EvidenceRetriever(index=index)).scores == report.scores
        wrapped = evaluate_retrieval(dataset, EvidenceRetriever(index=index) | (lambda hits: hits))
        assert len(baseline("bm25", index).invoke("crane", k=2)) == 2
    assert wrapped["Sufficient"] == report["Sufficient"]
    assert report["Document@10"].mean == 1
    assert json.loads(json.dumps(report.to_dict()))["metrics"]["Sufficient"]["size"] == 12
    assert "Sufficient" in report._repr_html_()


def test_documents_are_ranked_past_one_that_fills_the_results(tmp_path):
    rows = [
        {"id": "long", "text": "Otters swim. " * 9000},
        {"id": "gold", "text": "Otters " + "x " * 99},
    ]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "questions.csv").write_text("question,document\notters,gold\n")
    assert evaluate_retrieval(tmp_path, "bm25")["Document@5"].mean == 1


def test_answers_alone_are_looked_for_as_whole_words(dataset):
    asked = [("right", "safe working load"), ("part", "afe working"), ("absent", "zebra")]
    questions = [LabelledQuestion(id=id_, text="crane", answers=(answer,)) for id_, answer in asked]
    report = evaluate_retrieval(
        replace(dataset, questions=(*questions, LabelledQuestion(id="", text="?"))), "bm25"
    )
    assert [miss.id for miss in report.misses] == ["part", "absent"]
    assert "1 of 4 questions" in report.notes[0]


def test_mistakes_are_refused(dataset):
    stray = Region(dataset.questions[0].documents[0], 90_000, 90_010)
    shifted = replace(dataset, questions=(replace(dataset.questions[0], answer_spans=(stray,)),))
    with pytest.raises(SourceError, match="character 90,010"):
        evaluate_retrieval(shifted, "bm25")
    for retriever, message in [
        ("bm26", "no retriever"),
        (3, "not a int"),
        (RunnableLambda(lambda query: "text"), "list of Documents"),
        (RunnableLambda(lambda query: [Document("Elsewhere.")]), "from this set's corpus"),
    ]:
        with pytest.raises(UsageError, match=message):
            evaluate_retrieval(dataset, retriever)
    with pytest.raises(UsageError, match="same questions"):
        evaluate_retrieval(dataset, "bm25").compare(evaluate_retrieval(dataset.sample(3), "bm25"))


@given(
    st.lists(st.lists(st.sampled_from(["cat", "dog", "owl"]), min_size=1), min_size=1, max_size=5)
)
def test_bm25_agrees_with_the_formula(texts):
    chunks = Chunks({str(n): parse_text(" ".join(words)) for n, words in enumerate(texts)}, whole)
    average = sum(map(len, texts)) / len(texts)

    def score(word, words):
        holding, count = sum(word in other for other in texts), Counter(words)[word]
        idf = math.log(1 + (len(texts) - holding + 0.5) / (holding + 0.5))
        return idf * count / (count + 1.5 * (0.25 + 0.75 * len(words) / average))

    expected = [score("cat", words) + score("owl", words) for words in texts]
    assert chunks.bm25("The cats and the owl") == pytest.approx(expected, rel=1e-5)


@given(st.text("ab \n", max_size=200), st.integers(0, 8))
def test_the_splitters_offsets_hold_in_repetitive_text(text, overlap):
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    expected = RecursiveCharacterTextSplitter(chunk_size=20, chunk_overlap=overlap).split_text(text)
    assert [text[start:end] for start, end in recursive(20, overlap)(parse_text(text))] == expected


def test_every_baseline_finds_a_sentence_by_its_words():
    texts = {
        "a": "The crane lifts forty tonnes.",
        "b": "Otters eat clams. They swim well.",
        "c": "",
    }
    baselines = Baselines({id_: parse_text(text) for id_, text in texts.items()})
    for name in RECIPES:
        [hit] = baselines.retriever(name, k=1).invoke("What do otters eat?")
        assert hit.metadata["document"] == "b", name
        assert hit.page_content == texts["b"][hit.metadata["start"] : hit.metadata["end"]]


def test_sweeps_cover_their_points_and_plot(small, tmp_path):
    sizes, storage = sweep(small, "chunk-size"), sweep(small, "bytes")
    labels = [point.label for point in sizes.points if point.series == "alone"]
    assert labels == ["sentence", "64", "128", "256", "512"]
    full = {point.series: point for point in storage.points if point.label == "384d"}
    assert {name: point.x for name, point in full.items()} == {
        "float32": 1536,
        "int8": 384,
        "binary": 48,
    }
    assert full["float32"].report.scores == evaluate_retrieval(small, "late-chunking").scores
    figure = storage.plot(tmp_path / "plot.png")
    assert [len(axes.lines) for axes in figure.axes] == [3, 3]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_part_of_a_figure_is_not_the_answer(tmp_path):
    (tmp_path / "a.txt").write_text("The deposit is $4,200, due in 2.5 days.")
    answers = ("4,200", "$4200.00", "2.5", "200", "4", "5 days")
    rows = [f'What is the deposit?,"{answer}"' for answer in answers]
    (tmp_path / "q.csv").write_text("\n".join(["question,answer", *rows]))
    report = evaluate_retrieval(load_dataset(tmp_path / "q.csv", corpus=tmp_path / "a.txt"), "bm25")
    assert [scores["AnswerText@1"] for scores in report.scores.values()] == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("retriever", [{"retriever": "bm25"}, {"preset": "keyword"}])
def test_the_encoding_serves_questions_and_documents(tmp_path, monkeypatch, retriever):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    (tmp_path / "a.txt").write_text("Арендная плата составляет сто рублей.", "cp1251")
    (tmp_path / "q.csv").write_text("question,file,quote\nКакая плата?,a,сто рублей", "cp1251")
    dataset = load_dataset(tmp_path / "q.csv", corpus=tmp_path / "a.txt", encoding="cp1251")
    assert evaluate_retrieval(dataset, **retriever)["Answer@1"].mean == 1


def test_sufficient_is_taken_on_the_default_call_and_plotted_by_budget(tmp_path):
    rows = [{"id": str(n), "text": "Otters " * (20 - n) + "swim. " * 60} for n in range(8)]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    asked = [
        {"question": "otters", "answer_spans": [{"document": d, "start": 0, "end": 6}]}
        for d in "025"
    ]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, asked)))
    report = evaluate_retrieval(tmp_path, "bm25")
    found = {budget: round(3 * share.mean) for budget, share in report.by_budget.items()}
    # The sixth result would fit into 4,000 characters, but the default call gives five.
    assert found == {250: 1, 500: 1, 1000: 2, 2000: 2, 4000: 2}
    assert report["Answer@10"].mean == 1
    assert report.characters_returned == sum(len(row["text"]) - 1 for row in rows[:5])
    [line] = report.plot(tmp_path / "budget.svg").axes[0].lines
    assert list(line.get_ydata()) == pytest.approx([100 * n / 3 for n in found.values()])


def test_an_unanswerable_question_wants_a_weak_match(tmp_path):
    (tmp_path / "a.txt").write_text("Otters eat clams.")
    (tmp_path / "q.csv").write_text("question,answer\nfood,clams\nweak food,clams\nweak,\nsure,\n")
    retriever = RunnableLambda(
        lambda query: [Document("Otters eat clams.", metadata={"weak": "weak" in query})]
    )
    report = evaluate_retrieval(
        load_dataset(tmp_path / "q.csv", corpus=tmp_path / "a.txt"), retriever
    )
    assert [scores.get("Accepted") for scores in report.scores.values()] == [1, 0, None, None]
    assert [scores.get("Refused") for scores in report.scores.values()] == [None, None, 1, 0]
    assert [miss.question for miss in report.misses] == ["sure"]


def test_answers_and_pages_become_spans(lease_index, leases, tmp_path):
    (tmp_path / "q.csv").write_text(
        "question,answer,document,page\na,4200,lease-03,\nb,,lease-12,1\nc,yes,lease-03,\n"
    )
    answer, page, neither = load_dataset(tmp_path / "q.csv", corpus=leases).with_spans(lease_index)
    text = lease_index.text("lease-03.md")
    assert [text[start:end] for _, start, end in answer.targets] == ["Monthly rent is $4,200."]
    sentences = lease_index.document("lease-12.pdf").parsed.sentences
    assert len(page.targets) == (sentences["page"] == 1).sum() and not neither.targets
