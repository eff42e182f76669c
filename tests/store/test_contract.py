"""What every store must do. Set QDRANT_URL to run it on a live server as well."""

import math
import os
import random
import uuid
from collections import Counter

import numpy as np
import pytest
from langchain_core.documents import Document

from agentkit.errors import IndexBusyError, UsageError
from agentkit.scoring.keywords import terms
from agentkit.scoring.quantization import quantize, unit
from agentkit.store.protocol import Match
from tests.support.indexing import (
    WordRows,
    WordSums,
    assert_same_matches,
    contents,
    paged,
    word_index,
    write,
)
from tests.support.qdrant_server import serving

WORDS = ["rent", "lease", "roof", "garden", "deposit", "boiler", "notice", "pets", "keys"]
STORES = ["embedded", "qdrant", *(["live"] if os.environ.get("QDRANT_URL") else [])]
# A server keeps vectors as float16.
TOLERANCE = 2e-3


@pytest.fixture(params=STORES)
def connect(request, tmp_path):
    """Opens the same index anew with each call."""
    from qdrant_client import QdrantClient

    if request.param == "embedded":
        yield lambda: word_index(tmp_path / "index")
    elif request.param == "qdrant":
        with serving() as server:
            yield lambda: word_index(qdrant_url=server.url)
    else:
        url, name = os.environ["QDRANT_URL"], f"test-{uuid.uuid4().hex}"
        yield lambda: word_index(qdrant_url=url, qdrant_options={"collection": name})
        client = QdrantClient(url=url, api_key=os.environ.get("QDRANT_API_KEY"))
        for part in ("documents", "contents", "sentences", "pages"):
            client.delete_collection(f"{name}.{part}")


def corpus():
    draw = random.Random(0)
    documents = []
    for number in range(12):
        pages = [
            " ".join(
                f"The {' '.join(draw.choices(WORDS, k=draw.randint(3, 7)))} n{number}x{at}."
                for at in range(page * 3, page * 3 + draw.randint(1, 3))
            )
            for page in range(3)
        ]
        pages.insert(1, "")
        documents += paged(f"{number:02}.pdf", pages, customer="ab"[number % 2], year=2020 + number)
    return documents


@pytest.fixture
def index(connect):
    filled = connect()
    filled.add(corpus())
    return filled


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    filled = word_index(tmp_path_factory.mktemp("reference"))
    filled.add(corpus())
    return filled


def best(matches, limit):
    return sorted(matches, key=lambda match: (-match.score, *match[:2]))[:limit]


def test_candidates_follow_the_plain_formulas(index):
    check_formulas(index, None)
    check_formulas(index, {"customer": "a"})


def check_formulas(index, only):
    query = "garden boiler pets"
    with index.read(only) as view:
        documents = view.load([info.id for info in view.documents()])
        assert len(documents) == view.document_count() == (6 if only else 12)

        counts = {d.info.id: Counter(dict(zip(*d.terms.counts(), strict=True))) for d in documents}
        asked = terms(f"{query} n2x0 absent")
        held = [sum(term in each for each in counts.values()) for term in asked]
        assert view.document_frequencies(asked).tolist() == held
        mean = np.mean([each.total() for each in counts.values()])

        def bm25(each):
            norm = 1.2 * (0.25 + 0.75 * each.total() / mean)
            return sum(
                math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) * each[t] * 2.2 / (each[t] + norm)
                for t, n in zip(asked, held, strict=True)
            )

        expected = [Match(name, 0, bm25(each)) for name, each in counts.items()]
        assert_same_matches(view.by_keywords(asked, 4), best(expected, 4))
        assert view.by_keywords(terms("absent"), 4) == view.by_keywords([], 4) == []

        vector = WordSums().encode_queries([query])
        expected = [
            Match(document.info.id, position, score)
            for document in documents
            for position, score in enumerate(
                document.vectors.restore() @ quantize(vector).restore()[0]
            )
        ]
        assert_same_matches(view.by_sentence_vectors(vector, 5)[0], best(expected, 5), TOLERANCE)

        rows = WordRows().rows(query)
        maxsim = {
            (document.info.id, number): (unit(rows) @ page.T).max(axis=1).sum()
            for document in documents
            for number, page in enumerate(view.page_vectors(document.info.id).restore(), 1)
            if len(page)
        }
        for exact in (True, False):
            [found] = view.by_page_vectors([rows], 5, exact=exact)
            scores = [match.score for match in found]
            assert scores == pytest.approx(sorted(maxsim.values())[::-1][:5], abs=TOLERANCE)
            assert scores == pytest.approx([maxsim[match[:2]] for match in found], abs=TOLERANCE)
        pages = [("00.pdf", 3), ("00.pdf", 2), ("00.pdf", 9), ("01.pdf", 1), ("absent", 1)]
        expected = [maxsim.get(page, -np.inf) for page in pages]
        assert view.score_pages(rows, pages).tolist() == pytest.approx(expected, abs=TOLERANCE)


def test_a_second_client_reads_and_ranks_as_the_embedded_store_does(index, connect, reference):
    other = connect()
    assert contents(other) == contents(reference)
    for mode in ("hybrid", "dense", "keyword"):
        for search in ("search", "search_pages"):
            found, expected = (
                getattr(each, search)("deposit n7x3 n4x0", k=2, mode=mode)
                for each in (other, reference)
            )
            assert [(hit.document, hit.start) for hit in found] == [
                (hit.document, hit.start) for hit in expected
            ]
            assert len(found) == 2
    other.verify()


def test_filters(index):
    def shown(only):
        return [info.id[:2] for info in index.documents(filter=only)]

    assert shown({"year": 2021}) == shown({"year": 2021.0}) == ["01"]
    assert shown({"year": [2021, 2022], "customer": "a"}) == ["02"]
    assert shown({"document": ["03.pdf", "absent"]}) == ["03"]
    assert shown({"year": "2021"}) == shown({"year": []}) == shown({"absent": 1}) == []
    with index.read({"customer": "a"}) as view:
        assert [d.info.id for d in view.load(["02.pdf", "01.pdf", "00.pdf"])] == [
            "02.pdf",
            "00.pdf",
        ]
        assert view.page_vectors("01.pdf") is None
    with pytest.raises(UsageError, match="no document"):
        index.text("01.pdf", filter={"customer": "a"})


def test_replacing_relabelling_and_removing_leave_no_trace(connect, tmp_path):
    folder = write(tmp_path / "files", {"a.txt": "Old roof.", "b.txt": "Keys.", "c.txt": "Pets."})
    index = connect()
    index.add(folder, metadata={"customer": "a"}, pages=True)
    write(folder, {"a.txt": "New boiler. New garden.", "empty.txt": ""})
    (folder / "c.txt").unlink()
    report = index.add(folder, metadata={"customer": "b"})
    assert (report.added, report.unchanged, report.removed) == (
        ["a.txt", "empty.txt"],
        ["b.txt"],
        ["c.txt"],
    )

    fresh = word_index(tmp_path / "fresh")
    fresh.add(folder, metadata={"customer": "b"}, pages=True)
    assert contents(index) == contents(fresh)
    vector, rows = WordSums().encode_queries(["roof"]), WordRows().rows("roof")
    with index.read({"customer": "b"}) as view:
        assert view.document_frequencies(terms("roof")[:1] + terms("keys")[:1]).tolist() == [0, 1]
        assert len(view.by_sentence_vectors(vector, 9)[0]) == 3
        assert len(view.by_page_vectors([rows], 9, exact=True)[0]) == 2
    with index.read({"customer": "a"}) as view:
        assert (
            view.by_sentence_vectors(vector, 9)
            == view.by_page_vectors([rows], 9, exact=True)
            == [[]]
        )

    index.remove(["a.txt", "b.txt", "empty.txt"])
    with index.read() as view:
        assert view.documents() == view.by_keywords(terms("keys"), 3) == []
        assert view.by_sentence_vectors(vector, 9) == [[]]


def test_pages_are_hidden_until_complete_and_resume_where_they_stopped(connect):
    document = paged("long.pdf", [f"Page {number}." for number in range(40)])
    index = connect()

    def interrupt(progress):
        if progress.stage == "encoding pages" and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.add(document, progress=interrupt)
    done = len(index.page_encoder.encoded)
    with index.read() as view:
        assert view.by_page_vectors([WordRows().rows("3")], 5, exact=True) == [[]]
        assert view.page_vectors("long.pdf") is None

    resumed = connect()
    resumed.add(document)
    assert 0 < done < 40
    assert resumed.page_encoder.encoded == [f"Page {number}." for number in range(done, 40)]
    assert [resumed.search_pages(n, k=1, mode="dense")[0].page for n in ("3", "39")] == [4, 40]


def test_an_unchanged_document_is_not_read_again(connect):
    index = connect()
    index.add(corpus()[:4])
    first = index.document("00.pdf")
    index.add([Document("Another.", id="other")])
    assert index.document("00.pdf").terms is first.terms


def test_a_document_in_hand_holds_no_file_open(connect):
    index = connect()
    index.add(corpus()[:1])
    vectors = index.document("00.pdf").vectors
    assert vectors.codes.flags.owndata and vectors.scales.flags.owndata


def test_a_second_writer_is_told_and_can_read(connect, monkeypatch):
    index = connect()
    index.add(corpus()[:8], pages=False)
    monkeypatch.setattr("agentkit.store.embedded.store._LOCK_SECONDS", 0)
    with index.store.write():
        other = connect()
        with pytest.raises(IndexBusyError, match="Another writer"):
            other.remove("00.pdf")
        assert len(other.documents()) == 2
    other.remove("00.pdf")
    assert len(index.documents()) == 1


def test_an_index_is_copied_both_ways_without_encoding(connect, reference, tmp_path):
    there, back = connect(), word_index(tmp_path / "back")
    reference.copy_to(there)
    there.copy_to(back)
    assert contents(back) == contents(reference)
    assert not there.add(corpus()).added
    assert there.sentence_encoder.encoded == there.page_encoder.encoded == []
    with pytest.raises(UsageError, match="already holds"):
        reference.copy_to(there)
