"""Opening an index: its folder, its recorded models, and the arguments of a search."""

import io
import os
import stat

import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.encoders.presets import PRESETS
from agentkit.errors import ModelError, SourceError, StoreError, UsageError
from agentkit.index import default_index_path
from tests.support.indexing import WordRows, WordSums, paged, word_index, write

RENT = Document("The rent is $4,200. The roof leaks.", id="lease")


def test_a_real_model_is_recorded_with_its_revision_and_used_again(tmp_path):
    Index(tmp_path / "index", dimensions=128).add(RENT)
    reopened = Index(tmp_path / "index")
    info = reopened.info()
    assert (info.preset, info.documents, info.sentences) == ("cpu", 1, 2)
    assert info.sentence_revision == reopened.sentence_encoder.identity.revision
    assert reopened.sentence_encoder.identity.width == 128
    assert reopened.search("water drips from above", k=1, mode="dense")[0].text == "The roof leaks."


@pytest.mark.parametrize("option", [{"preset": "cpu"}, {"sentence_model": "a/b"}, {"window": 64}])
def test_a_conflicting_option_is_refused_once_there_are_documents(tmp_path, option):
    Index(tmp_path / "index", preset="multilingual")
    Index(tmp_path / "index", preset="keyword").add(RENT)
    assert Index(tmp_path / "index").settings.preset == "keyword"
    with pytest.raises(ModelError, match=f"was built with {next(iter(option))}="):
        Index(tmp_path / "index", **option)


def test_models_mix_only_within_one_space(tmp_path):
    path = tmp_path / "index"
    early = word_index(path, sentence_model=WordSums("stranger", space="other"))
    word_index(path).add(paged("a.pdf", ["The roof leaks."]))
    small = {"query_sentence_model": WordSums("small"), "query_page_model": WordRows("small")}
    assert Index(path, reranker=False, **small).search_pages("roof")[0].page == 1

    with pytest.raises(ModelError, match=r"stranger .* does not share a vector space"):
        early.search("roof")
    with pytest.raises(ModelError, match="does not share a vector space"):
        early.add(RENT)
    with pytest.raises(ModelError, match="does not share a vector space"):
        word_index(path, query_page_model=WordRows(space="other")).search_pages("roof")
    with pytest.raises(ModelError, match="dimensions=8"):
        word_index(path, query_sentence_model=WordSums(width=8)).search("roof")
    with pytest.raises(ModelError, match="Pass it again as sentence_model"):
        Index(path).search("roof")
    assert Index(path).search("roof", mode="keyword")[0].document == "a.pdf"


def test_a_choice_made_while_the_index_was_empty_is_checked_once_it_is_not(tmp_path):
    writer = word_index(tmp_path / "index")
    writer.add(RENT)
    writer.remove("lease")
    reader = word_index(tmp_path / "index", window=64)
    writer.add(RENT)
    with pytest.raises(ModelError, match="was built with window=None"):
        reader.search("rent")


def test_the_page_model_is_open_until_it_has_encoded(tmp_path):
    Index(tmp_path / "index", sentence_model=WordSums(), page_model="a/typo").add(RENT)
    word_index(tmp_path / "index").add(RENT, pages=True)
    with pytest.raises(ModelError, match="was built with pool_factor=1"):
        word_index(tmp_path / "index", pool_factor=3)


@pytest.mark.parametrize(
    "option",
    [
        {"window": 64},
        {"pool_factor": 2},
        {"query_page_model": "a/b"},
        {"qdrant_options": {"shards": 2}},
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, option):
    with pytest.raises(UsageError, match="nothing"):
        Index(tmp_path / "index", preset="keyword", **option)


def test_nothing_is_written_into_a_folder_of_documents(tmp_path):
    folder = write(tmp_path / "files", {"a.txt": "Text."})
    with pytest.raises(UsageError, match="holds other files"):
        Index(folder)
    with pytest.raises(UsageError, match="is a file"):
        Index(folder / "a.txt")
    with pytest.raises(StoreError, match="no index at"):
        Index(folder / "absent", create=False)
    assert [path.name for path in folder.iterdir()] == ["a.txt"]
    assert default_index_path(folder) == default_index_path(folder / ".." / "files", "cpu")
    assert default_index_path(folder) != default_index_path(folder, "keyword")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such mode bits")
def test_the_folder_is_private(tmp_path):
    index = Index(tmp_path / "odd #name? 100%", preset="keyword")
    assert stat.S_IMODE(index.path.stat().st_mode) == 0o700


def test_half_a_character_in_a_query_counts_as_an_unknown_one(tmp_path, leases):
    index = Index(tmp_path / "index")
    index.add(leases / "lease-03.md", pages=True)
    broken, whole = (f"How much is the deposit {mark}?" for mark in "\udce9\ufffd")
    for mode in ("hybrid", "dense", "keyword"):
        for search in (index.search, index.search_pages):
            assert search(broken, mode=mode) == search(whole, mode=mode) != []
    for search in (index.explain, index.search_documents):
        assert search(broken) == search(whole)
    assert index.rank_sentences(broken, "lease-03.md") == index.rank_sentences(whole, "lease-03.md")


def test_an_empty_index_says_so(tmp_path, caplog):
    index = Index(tmp_path / "index")
    assert index.search("rent") == index.search_pages("rent") == []
    assert "The index is empty." in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.search("rent " * 2001), "over the limit of 10,000"),
        (lambda index: index.search(" "), "empty"),
        (lambda index: index.search("rent", k=0), "`k`"),
        (lambda index: index.search("rent", mode="fuzzy"), "hybrid, dense, keyword"),
        (lambda index: index.search("rent", mode="dense"), "needs a sentence model"),
        (lambda index: index.search_batch("rent"), "list of queries"),
        (lambda index: index.search("rent", filter={"customer": None}), "'customer'"),
        (lambda index: index.search_batch(iter(["rent"])), "list of queries"),
        (lambda index: index.add(RENT, encoding="nope"), "no encoding 'nope'"),
        (lambda index: index.add(42), "not int"),
        (lambda index: index.add(b"Rent."), "Blob.from_data"),
        (lambda index: index.add(io.StringIO("Rent.")), "Blob.from_data"),
        (lambda index: index.copy_to("copy"), "`target` is an Index"),
        (lambda index: index.add(""), "empty"),
        (lambda index: index.add("The rent is due. " * 500), "not the path"),
        (lambda index: index.add("absent"), "no file or folder"),
        (lambda index: index.add(RENT, metadata={"a": "x" * 10**6}), "over the limit"),
        (lambda index: index.page_image("lease", 1), "no page images"),
    ],
)
def test_a_mistake_is_named(tmp_path, call, message):
    index = Index(tmp_path / "index", preset="keyword")
    index.add(RENT)
    with pytest.raises((UsageError, SourceError), match=message):
        call(index)


def test_a_page_is_drawn_only_from_the_file_that_was_indexed(tmp_path):
    from reportlab.pdfgen.canvas import Canvas

    def save(text):
        canvas = Canvas(str(tmp_path / "a.pdf"), encrypt="secret")
        canvas.drawString(72, 720, text)
        canvas.save()

    save("The monthly rent is 4,200 dollars.")
    index = Index(tmp_path / "index", preset="keyword")
    assert "password" in index.add(tmp_path / "a.pdf").failed["a.pdf"]
    index.add(tmp_path / "a.pdf", password="secret")
    assert index.page_image("a.pdf", 1).height > 500
    assert not any(b"secret" in path.read_bytes() for path in index.path.iterdir())
    with pytest.raises(UsageError, match="no document"):
        index.page_image("a.pdf", 1, filter={"document": "b.pdf"})
    save("The monthly rent is 9,900 dollars.")
    with pytest.raises(SourceError, match="has changed since"):
        index.page_image("a.pdf", 1)


def test_an_unknown_ocr_language_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UsageError, match=r"`ocr_language` 'zz'\. Choose from .*\bfr, .*\bru, "):
        Index(tmp_path / "index", preset="keyword", ocr_language="zz")
    assert not (tmp_path / "index").exists()
    for language in ("en", "FR", "de", "zh", "ja", "ru", "korean", "th"):
        with Index(tmp_path / "index", preset="keyword", ocr_language=language) as index:
            assert index.settings.ocr_language == language


def test_metadata_that_is_handed_out_is_a_copy(tmp_path):
    index = word_index(tmp_path / "index")
    index.add(paged("a.pdf", ["The rent is $900."], readers=["acme"]))
    for result in (
        index.documents()[0],
        index.document("a.pdf").info,
        index.search("rent")[0],
        index.rank_sentences("rent", "a.pdf")[0],
        index.search_pages("rent")[0],
        index.search_documents("rent")[0],
    ):
        assert result.metadata["readers"] == ["acme"]
        result.metadata["readers"].append("zenith")
    assert index.search("rent")[0].metadata["readers"] == ["acme"]
    assert index.documents(filter={"readers": "zenith"}) == []


def test_the_choice_of_reranker_is_recorded_and_true_means_the_presets(tmp_path):
    path = tmp_path / "index"
    word_index(path, reranker=False).add(RENT)
    assert Index(path).settings.reranker_name is None
    assert Index(path, reranker=True).settings.reranker_name == PRESETS["cpu"].reranker
    assert Index(path).settings.reranker_name is None
    other = PRESETS["cpu"].reranker
    Index(tmp_path / "named", preset="keyword", reranker=other)
    assert Index(tmp_path / "named").settings.reranker_name == other
    with pytest.raises(UsageError, match="keyword preset has no reranker"):
        Index(tmp_path / "other", preset="keyword", reranker=True)
    with pytest.raises(UsageError, match="`reranker` is a model's name"):
        Index(path, reranker=3)
