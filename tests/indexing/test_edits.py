"""A small edit encodes only the text whose context changed, and equals a fresh build."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding

from agentkit import Index
from agentkit.encoders.blocks import split_blocks
from agentkit.encoders.late_chunking import LateChunker
from agentkit.sources import parse_text
from tests.support.embedding_service import serving
from tests.support.indexing import WordSums, contents, paged, word_index

LINES = [f"Rule {number} says that gate {number} closes at dusk." for number in range(400)]
NEW = "Visitors must sign in."


class Windowed(WordSums):
    """Each vector depends on all that is encoded with it."""

    context_tokens = 64

    def encode_documents(self, documents):
        return [rows + rows.mean(axis=0) for rows in super().encode_documents(documents)]


class Whole(Windowed):
    context_tokens = None


def as_pages(lines, at=None):
    pages = [lines[start : start + 20] for start in range(0, len(lines), 20)]
    if at is not None:
        pages[min(at // 20, len(pages) - 1)].insert(at % 20, NEW)
    return paged("rules.pdf", ["\n\n".join(page) for page in pages])


@settings(max_examples=30)
@given(st.integers(0, len(LINES)), st.sampled_from([None, "See above."]))
def test_an_insertion_changes_only_the_blocks_around_it(at, refrain):
    lines = [line for rule in LINES for line in (rule, refrain) if line]
    before, after = (
        split_blocks(Windowed(), parse_text("\n\n".join(each)))
        for each in (lines, [*lines[:at], NEW, *lines[at:]])
    )
    assert [chunk for block in before for chunk in block.chunks] == lines
    assert len(before) > 10 and 1 <= len(set(after) - set(before)) <= 3


@pytest.mark.parametrize("kind", ["late chunking", "embeddings", "own", "own, whole"])
def test_an_edit_encodes_little_and_equals_a_fresh_build(tmp_path, monkeypatch, kind):
    owner, method, options = {
        "late chunking": (LateChunker, "encode_documents", {}),
        "embeddings": (DeterministicFakeEmbedding, "embed_documents", {"size": 8}),
        "own": (Windowed, "encode_documents", {}),
        "own, whole": (Whole, "encode_documents", {}),
    }[kind]
    encode, sent = getattr(owner, method), []

    def counting(self, texts, **rest):
        sent.extend(map("".join, texts))
        return encode(self, texts, **rest)

    monkeypatch.setattr(owner, method, counting)
    models = {} if owner is LateChunker else {"sentence_model": owner(**options)}
    pages = None if owner is LateChunker else False
    index, fresh = (Index(tmp_path / name, **models) for name in ("index", "fresh"))
    index.add(as_pages(LINES), pages=pages)
    sent.clear()
    index.add(as_pages(LINES, 205), replace=True, pages=pages)
    share = sum(map(len, sent)) / sum(map(len, LINES))
    assert share >= 1 if owner is Whole else 0 < share < 0.3
    fresh.add(as_pages(LINES, 205), pages=pages)
    assert contents(index) == contents(fresh)


def test_a_page_model_that_reads_text_is_given_only_the_changed_pages(tmp_path):
    index, fresh = word_index(tmp_path / "index"), word_index(tmp_path / "fresh")
    index.add(as_pages(LINES))
    index.page_encoder.encoded.clear()
    for each in (index, fresh):
        each.add(as_pages(LINES, 205), replace=True)
    assert [NEW in page for page in index.page_encoder.encoded] == [True]
    assert contents(index) == contents(fresh)


def test_a_hosted_model_is_charged_only_for_the_changed_windows(tmp_path, monkeypatch):
    with serving(monkeypatch):
        options = {"preset": "perplexity-api", "window": 256}
        index, fresh = (Index(tmp_path / name, **options) for name in ("index", "fresh"))
        index.add(as_pages(LINES))
        edit, anew = (each.add(as_pages(LINES, 205), replace=True) for each in (index, fresh))
        assert 0 < edit.usage.tokens < 0.2 * anew.usage.tokens
        assert contents(index) == contents(fresh)
