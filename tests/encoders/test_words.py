import numpy as np
import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.encoders import sentences
from agentkit.encoders.late_chunking import LateChunker
from agentkit.encoders.pages import encode_pages, load_page_encoder
from agentkit.encoders.presets import preset
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import unit
from tests.support.maxsim import plain_maxsim

RENT = "The tenant pays $4,200 on the first of each month."
VOLCANO = "Basalt forms when lava cools quickly at the surface."
PAGES = [RENT, " ", VOLCANO, "The committee met again. It adjourned without a vote."]


@pytest.fixture(scope="module")
def words():
    return load_page_encoder(preset("cpu").page_model, device="cpu")


def report(name="report.pdf", pages=PAGES):
    return [Document(text, metadata={"source": name, "page": n}) for n, text in enumerate(pages)]


def stored(index, name="report.pdf"):
    with index.read() as view:
        return view.page_vectors(name)


def test_a_vector_is_the_mean_state_of_a_distinct_content_token(words):
    text = "The rent, and the rent due."
    tokens = np.array([words.chunker.tokenizer.encode(text).ids])
    [states] = words.chunker.forward.engine(tokens, np.ones_like(tokens), np.zeros_like(tokens))
    due, rent = states[7, :127], states[[2, 6], :127].mean(axis=0)
    [page], [query] = words.encode_texts([text]), words.encode_queries([text])
    np.testing.assert_allclose(page[:, :127], unit(np.stack([due, rent])), atol=0.01)
    weights = np.array([due @ due, rent @ rent])
    np.testing.assert_allclose(np.diag(query @ page.T), weights / weights.max(), atol=0.01)
    np.testing.assert_allclose(np.linalg.norm(query, axis=1), 1, atol=1e-5)


def test_the_end_of_a_long_page_counts_and_other_words_match(words):
    filler = "The committee met again and adjourned without a vote. " * 60
    plain, ending = words.encode_texts([filler, filler + VOLCANO])
    [query] = words.encode_queries(["origin of volcanic rock"])
    assert plain_maxsim(query, ending) > plain_maxsim(query, plain) + 0.3


def test_only_a_blank_query_has_no_vectors(words):
    assert [len(rows) for rows in words.encode_queries([" ", "to be", "?\udcff"])] == [0, 1, 1]
    assert [len(rows) for rows in words.encode_texts(["", " \n", "rent"])] == [0, 0, 1]
    assert words.encode_texts([]) == words.encode_queries([]) == []


def test_token_vectors_know_their_place(words):
    text = "Nothing happened, again. " * 40 + RENT
    vectors, starts = words.encode_tokens(text)
    best = (words.encode_queries(["tenant"])[0][0] @ vectors.T).argmax()
    assert text[starts[best] :].startswith("tenant")


@pytest.mark.parametrize("section", [1_000_000, 50])
def test_one_pass_gives_the_vectors_of_two(tmp_path, monkeypatch, words, section):
    monkeypatch.setattr(sentences, "SECTION_CHARACTERS", section)
    seen, token_states = [], LateChunker.token_states

    def watched(self, windows):
        seen.extend(token for window in windows for token in window.tokens)
        return token_states(self, windows)

    monkeypatch.setattr(LateChunker, "token_states", watched)
    others = [*report("other.pdf", PAGES[::-1]), Document("A note.", metadata={"source": "note"})]
    with Index(tmp_path / "one", device="cpu") as one, Index(tmp_path / "two", device="cpu") as two:
        one.add([*others, *report()])
        assert seen.count(words.chunker.tokenizer.token_to_id("lava")) == 2
        two.add(report(), pages=False)
        assert stored(two) is None
        two.add(report())
        assert [bool(rows) for rows in stored(one).lengths] == [True, False, True, True]
        np.testing.assert_array_equal(stored(one).codes, stored(two).codes)
        resumed = encode_pages(words, one.document("report.pdf").parsed, name="report.pdf", first=3)
        last = PageVectors.concatenate(list(resumed))
        np.testing.assert_array_equal(last.codes, stored(one).codes[-last.lengths.sum() :])
        assert len(last) == 1


def test_a_page_is_found_by_the_name_of_its_document(tmp_path):
    with Index(tmp_path / "index", device="cpu") as index:
        index.add([*report("files/Boston_lease.pdf"), *report("files/Chicago_lease.pdf")])
        for city in ("Boston", "Chicago"):
            [hit] = index.search_pages(f"monthly rent in {city}", k=1, mode="dense")
            assert (hit.document, hit.page) == (f"files/{city}_lease.pdf", 1)
