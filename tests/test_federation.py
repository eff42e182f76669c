import shutil

import pytest
from langchain_core.documents import Document

from agentkit import Index, PageRetriever
from agentkit.errors import ModelError, SourceError, UsageError
from agentkit.federation import IndexGroup
from tests.support.drawn_pages import write_pdf
from tests.support.word_vectors import WordVectors

ANIMALS = {
    "otters": "Otters swim in rivers. They eat fish.",
    "herons": "Herons wade in rivers. They spear fish and frogs.",
    "moles": "Moles dig tunnels. They eat worms.",
    "bats": "Bats fly at night. They eat moths.",
}


@pytest.fixture
def make(tmp_path):
    opened = []

    def make(*names, space="words", texts=ANIMALS):
        index = Index(tmp_path / str(len(opened)), preset="keyword", page_model=WordVectors(space))
        opened.append(index)
        index.add([Document(texts[name], id=name) for name in names], pages=True)
        return index

    yield make
    for index in opened:
        index.close()


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_a_group_ranks_pages_as_one_index_does(make, mode):
    group = IndexGroup([make("otters"), make("herons", "moles", "bats")])
    found, expected = (
        index.search_pages("who eats fish in rivers", mode=mode)
        for index in (group, make(*ANIMALS))
    )
    assert [hit.document for hit in found] == [hit.document for hit in expected]
    assert [hit.score for hit in found] == pytest.approx([hit.score for hit in expected], abs=0.05)


def test_a_group_serves_retrievers_evidence_text_and_filters(make):
    group = IndexGroup([make("otters", "moles"), make("herons", "bats")])
    assert PageRetriever(index=group, k=1).invoke("frogs")[0].metadata["document"] == "herons"
    assert group.search("What do bats eat?")[0].document == "bats"
    assert group.search_documents("dig worms", k=1)[0].document == "moles"
    assert group.text("bats") == ANIMALS["bats"]
    assert group.info().documents == 4
    assert {hit.document for hit in group.search_pages("fish", filter={"document": "otters"})} == {
        "otters"
    }


def test_a_shared_document_appears_once_and_a_clash_is_refused(make):
    first = make("otters")
    assert len(IndexGroup([first, make("otters")]).search_pages("fish", mode="dense")) == 1
    clashing = IndexGroup([first, make("otters", texts={"otters": "Otters sleep afloat."})])
    with pytest.raises(UsageError, match=r"'otters'.*prefix"):
        clashing.search_pages("otters")


def test_other_spaces_are_refused_even_when_they_arrive_later(make):
    first, late = make("otters"), make(space="other")
    with pytest.raises(ModelError, match="does not share a vector space"):
        IndexGroup([first, make("bats", space="other")])
    group = IndexGroup([first, late])
    late.add([Document(ANIMALS["bats"], id="bats")], pages=True)
    with pytest.raises(ModelError, match="does not share a vector space"):
        group.search_pages("fish")


def test_a_group_cannot_be_written(make):
    group = IndexGroup([make("otters")])
    assert not any(hasattr(group, name) for name in ("add", "remove", "copy_to"))


def test_a_page_is_drawn_from_whichever_copy_is_still_there(tmp_path):
    write_pdf(tmp_path / "a/report.pdf", [["Otters eat fish."]])
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    members = [Index(tmp_path / f"{name}.index", preset="keyword") for name in "ab"]
    for index, name in zip(members, "ab", strict=True):
        index.add(tmp_path / name)
    shutil.rmtree(tmp_path / "a")
    with IndexGroup(members) as group:
        assert group.source_file("report.pdf") == tmp_path / "b/report.pdf"
        shutil.rmtree(tmp_path / "b")
        with pytest.raises(SourceError, match="Cannot show the pages"):
            group.page_image("report.pdf", 1)
