"""A later `add` of LangChain Documents loses no earlier chunk, and no other customer's text."""

from itertools import permutations

import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.errors import ModelError
from tests.support.indexing import paged, word_index

TEXTS = ["The roof leaks.", "Rent is due monthly.", "No pets are allowed.", "Two keys exist."]
ACME, ZETA = {"customer": "acme"}, {"customer": "zeta"}


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        yield index


def chunks(texts, place=lambda number: {}):
    return [Document(text, metadata={"source": "a", **place(n)}) for n, text in enumerate(texts)]


@pytest.mark.parametrize("key", ["start_index", "page", "row"])
def test_placed_chunks_join_in_any_order_and_any_number_of_times(index, key):
    documents = chunks(TEXTS[:3], lambda number: {key: number})
    for prefix, order in enumerate(permutations(documents)):
        for document in order * 2:
            assert not index.add(document, prefix=str(prefix)).failed
        assert index.text(f"{prefix}a") == "\n\n".join(TEXTS[:3])
        assert index.add(documents, prefix=str(prefix)).unchanged == [f"{prefix}a"]


@pytest.mark.parametrize("place", [lambda n: {}, lambda n: {"page": n // 3}])
def test_batches_without_offsets_join_too(index, place):
    documents = chunks(TEXTS, place)
    for batch in [documents[:2], documents[2:]] * 2:
        assert not index.add(batch, metadata=ACME).failed
    assert index.text("a", filter=ACME) == "\n\n".join(TEXTS)


@pytest.mark.parametrize(
    "place", [lambda n: {}, lambda n: {"page": n}, lambda n: {"start_index": n}]
)
def test_a_new_version_replaces_the_old(index, place):
    index.add(chunks(TEXTS, place))
    edited = [TEXTS[0], TEXTS[1], "Cats are welcome."]
    assert index.add(chunks(edited, place)).replaced == ["a"]
    assert index.text("a") == "\n\n".join(edited)


def test_earlier_chunks_outlast_a_failure_to_encode_later_ones(tmp_path):
    first, second = paged("a", TEXTS[:2])
    word_index(tmp_path / "index").add(first)
    without_model = Index(tmp_path / "index")
    with pytest.raises(ModelError):
        without_model.add(second)
    assert without_model.text("a") == TEXTS[0]


def test_one_page_can_be_corrected(index):
    index.add(paged("a", TEXTS, moddate="1"))
    index.add(paged("a", ["", "Rent is waived."], moddate="2")[1:])
    assert index.text("a") == "\n\n".join([TEXTS[0], "Rent is waived.", *TEXTS[2:]])


def test_what_could_be_either_is_refused_until_the_caller_decides(index):
    index.add(chunks(["The rent is $900."]))
    assert index.add(chunks(["The rent is $950."])).replaced == ["a"]
    assert "replace=True" in index.add(chunks(["No pets."])).failed["a"]
    assert index.text("a") == "The rent is $950."
    index.add(chunks(["No pets."]), replace=True)
    assert index.text("a") == "No pets."


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize("second", [ZETA, {}])
@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("1", {}, "Other."),
        (None, {"source": "a"}, "Other."),
        (None, {"source": "a"}, "Mine."),
        (None, {}, "Mine."),
    ],
)
def test_another_customers_document_is_never_replaced(index, own, second, name, source, text):
    for content, labels in (("Mine.", ACME), (text, second)):
        document = Document(content, id=name, metadata=source | (labels if own else {}))
        report = index.add(document, metadata=None if own else labels or None)
    assert "'customer'" in next(iter(report.failed.values()))
    assert [index.text(info.id) for info in index.documents(filter=ACME)] == ["Mine."]


def test_a_document_with_an_id_is_relabelled_but_not_stripped(index):
    document = Document("Mine.", id="1")
    index.add(document, metadata=ACME)
    assert index.add(document, metadata=ZETA).relabelled == ["1"]
    assert index.add(document).failed
    assert index.documents()[0].metadata == ZETA
