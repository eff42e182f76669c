"""`as_vector_store` under LangChain's own tests, its indexing API and its retrievers."""

import pytest
from langchain_core.documents import Document
from langchain_core.indexing import InMemoryRecordManager
from langchain_core.indexing import index as sync_documents
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from agentkit import Index
from agentkit.errors import SourceError, UsageError
from tests.support.indexing import word_index, write


class TestKeywordIndex(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        return Index(tmp_path, preset="keyword").as_vector_store()


class TestIndexOfEmbeddings(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        index = Index(tmp_path, sentence_model=self.get_embeddings(), reranker=False)
        return index.as_vector_store()


def chunks(**texts):
    return [Document(text, metadata={"source": name, "page": 0}) for name, text in texts.items()]


def test_a_chain_indexes_and_retrieves_as_with_any_store(tmp_path):
    store, records = word_index(tmp_path).as_vector_store(), InMemoryRecordManager("test")
    options = {"cleanup": "full", "source_id_key": "source", "key_encoder": "sha256"}
    sync_documents(chunks(a="The roof leaks.", b="No pets."), records, store, **options)
    now = chunks(a="The roof holds. The roof is new.", b="No pets.", c="No pets.")
    result = sync_documents(now, records, store, **options)
    assert (result["num_added"], result["num_skipped"], result["num_deleted"]) == (2, 1, 1)

    def found(query, search_type="similarity", **search):
        retriever = store.as_retriever(search_type=search_type, search_kwargs=search)
        return [(each.page_content, each.metadata) for each in retriever.invoke(query)]

    a, b, c = [(each.page_content, each.metadata) for each in now]
    assert found("roof", k=1) == [a] and len(found("roof")) == 3
    assert found("pets", k=2) in ([b, c], [c, b])
    assert found("roof", filter={"source": "c"}) == [c]
    assert a in found("no pets", "mmr", k=2, lambda_mult=0.1)
    [(_, best), *_] = store.similarity_search_with_relevance_scores("roof")
    assert found("roof", "similarity_score_threshold", score_threshold=best) == [a]


def test_files_come_back_as_passages_and_are_not_overwritten(tmp_path):
    index = Index(tmp_path / "index", preset="keyword")
    index.add(write(tmp_path / "files", {"a.txt": "The roof leaks."}))
    store = index.as_vector_store()
    assert store.similarity_search("roof")[0].metadata["document"] == "a.txt"
    with pytest.raises(SourceError, match="same id"):
        store.add_texts(["Other."], ids=["a.txt"])
    with pytest.raises(UsageError):
        store.delete()
    assert store.delete([]) and len(index.documents()) == 1


def test_documents_come_back_as_they_were_added(tmp_path):
    store = Index(tmp_path, preset="keyword").as_vector_store()
    pages = [Document("\nThe roof leaks.", id=f"p{n}", metadata={"page": n}) for n in (0, 7)]
    assert store.get_by_ids(store.add_documents(pages)) == pages
    assert store.similarity_search("roof", filter={"page": 7}) == pages[1:]
    assert store.add_texts(iter(["No pets."]), ids=["7"]) == ["7"]
    store.delete("p7")
    assert [info.id for info in store.index.documents()] == ["7", "p0"]
