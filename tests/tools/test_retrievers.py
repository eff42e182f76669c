import asyncio
import json
import pickle

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.tools import create_retriever_tool
from langchain_tests.integration_tests import RetrieversIntegrationTests
from pydantic import ValidationError

from agentkit import EvidenceRetriever, Index, IndexGroup, PageRetriever
from agentkit.errors import UsageError

QUESTION = "When does the lease of 5 Park Avenue end?"
RETRIEVERS = [EvidenceRetriever, PageRetriever]


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    index = Index(tmp_path_factory.mktemp("customers") / "index", preset="keyword")
    for customer, fee in [("acme", 100), ("zenith", 900)]:
        index.add(
            [Document(f"The service fee is ${fee}.", id="contract", metadata={"start": "May"})],
            prefix=f"{customer}/",
            metadata={"customer": customer},
            pages=True,
        )
    return index


class StandardSuite(RetrieversIntegrationTests):
    __test__ = False
    retriever_query_example = QUESTION

    @pytest.fixture(autouse=True)
    def _index(self, lease_index):
        self.index = lease_index

    @property
    def retriever_constructor_params(self):
        return {"index": self.index}


class TestEvidenceRetriever(StandardSuite):
    __test__ = True
    retriever_constructor = EvidenceRetriever


class TestPageRetriever(StandardSuite):
    __test__ = True
    retriever_constructor = PageRetriever


def test_an_evidence_hit_has_exact_offsets_and_shows_its_proof(lease_index):
    best = EvidenceRetriever(index=lease_index).invoke(QUESTION)[0]
    assert best.metadata["document"] == "lease-03.md"
    assert {"title", "page", "score"} <= best.metadata.keys()
    assert any("5 Park Avenue" in span["text"] for span in best.metadata["evidence"])
    for span in [best.metadata, best.metadata["passage"], *best.metadata["evidence"]]:
        assert lease_index.text(span["document"])[span["start"] : span["end"]] == span["text"]
        assert span["text"] in best.page_content
    assert best.page_content.startswith(
        f"Source: lease-03.md, page 1, line {best.metadata['line']}"
    )
    assert json.loads(json.dumps(best.metadata)) == best.metadata


def test_a_page_hit_holds_the_page_and_leads_to_its_image(lease_index):
    retriever = PageRetriever(index=lease_index, filter={"document": "lease-12.pdf"})
    best = retriever.invoke("60 Quarry Hill")[0]
    assert "60 Quarry Hill" in best.page_content
    assert lease_index.page_image(best.metadata["document"], best.metadata["page"]).width > 500


@pytest.mark.parametrize("kind", RETRIEVERS)
def test_sync_async_and_batch_agree(kind, lease_index):
    retriever = kind(index=lease_index)
    queries = [QUESTION, "deposit at 60 Quarry Hill", "roof terrace"] * 3
    expected = [retriever.invoke(query, k=2) for query in queries]
    assert {len(documents) for documents in expected} == {2}
    assert retriever.batch(queries, k=2) == expected
    assert asyncio.run(retriever.abatch(queries, k=2)) == expected


@pytest.mark.parametrize("kind", RETRIEVERS)
def test_a_call_can_narrow_the_filter_but_never_widen_it(kind, customers):
    def found(retriever, **options):
        return [each.metadata["document"] for each in retriever.invoke("service fee", **options)]

    acme = kind(index=customers, filter={"customer": "acme"})
    assert found(acme) == found(acme, filter={}) == ["acme/contract"]
    assert found(acme, filter={"customer": "zenith"}) == []
    assert found(kind(index=customers), filter={"document": "zenith/contract"}) == [
        "zenith/contract"
    ]


@pytest.mark.parametrize("kind", RETRIEVERS)
def test_metadata_is_passed_on_but_cannot_move_a_citation(kind, customers):
    [found] = documents = kind(index=customers, filter={"customer": "acme"}).invoke("fee")
    assert (found.metadata["customer"], found.metadata["start"]) == ("acme", 0)
    assert documents.hits[0].text == "The service fee is $100."


@pytest.mark.parametrize("kind", RETRIEVERS)
def test_changing_a_results_metadata_changes_nothing_else(kind, tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document("The fee is $9.", id="a", metadata={"readers": ["acme"]})], pages=True)
        retriever = kind(index=index)
        retriever.invoke("fee")[0].metadata["readers"].append("zenith")
        assert retriever.invoke("fee")[0].metadata["readers"] == ["acme"]
        assert retriever.invoke("fee", filter={"readers": "zenith"}) == []


def test_a_misspelt_or_bad_option_is_refused(customers):
    for options in [{"filters": {"customer": "acme"}}, {"filter": {"customer": None}}, {"k": 0}]:
        with pytest.raises(ValidationError):
            EvidenceRetriever(index=customers, **options)
    for options in [{"filters": {"customer": "acme"}}, {"k": 0}, {"mode": "fuzzy"}]:
        with pytest.raises(UsageError):
            EvidenceRetriever(index=customers).invoke("fee", **options)


def test_callbacks_see_each_search(lease_index):
    class Recorder(BaseCallbackHandler):
        def on_retriever_end(self, documents, **details):
            seen.append(documents)

    seen = []
    found = EvidenceRetriever(index=lease_index).invoke(QUESTION, {"callbacks": [Recorder()]})
    assert seen == [found]


def test_langchains_retriever_tool_passes_on_source_and_evidence(lease_index):
    tool = create_retriever_tool(EvidenceRetriever(index=lease_index, k=1), "leases", "Search.")
    shown = tool.invoke({"query": QUESTION})
    assert "lease-03.md" in shown
    assert "5 Park Avenue" in shown


def test_results_convert_to_hits_and_frames_and_survive_pickling(lease_index):
    found = EvidenceRetriever(index=lease_index, k=3).invoke(QUESTION)
    assert found.hits == lease_index.search(QUESTION, k=3)
    assert list(found.to_frame()["text"]) == [hit.text for hit in found.hits]
    assert pickle.loads(pickle.dumps(found)) == found
    assert PageRetriever(index=lease_index).invoke("rent").hits == lease_index.search_pages("rent")


def test_a_group_of_indexes_is_searched_as_one(lease_index, customers):
    found = EvidenceRetriever(index=IndexGroup([lease_index, customers]), k=50).invoke("fee")
    assert {"acme/contract", "lease-03.md"} <= {each.metadata["document"] for each in found}
