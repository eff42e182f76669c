import asyncio

import pytest
from langchain_core.documents import Document
from pydantic import ValidationError

from agentkit import MaxSimCompressor
from tests.support.word_vectors import WordVectors

DOCUMENTS = [
    *(Document(f"Filler number {n}.") for n in range(20)),
    Document(" "),
    Document("Otters only.", metadata={"source": "b"}),
    Document("Padding. " * 900 + "Otters swim.", id="long", metadata={"source": "a"}),
]


def test_keeps_the_best_documents_and_leaves_the_originals_alone():
    compressor = MaxSimCompressor(model=WordVectors(), k=2)
    first, second = kept = compressor.compress_documents(DOCUMENTS, "otters swim")
    assert (first.id, second.metadata["source"]) == ("long", "b")
    assert first.metadata == {"source": "a", "relevance_score": pytest.approx(2, abs=0.02)}
    assert DOCUMENTS[-1].metadata == {"source": "a"}
    assert asyncio.run(compressor.acompress_documents(DOCUMENTS, "otters swim")) == kept


def test_blank_documents_are_dropped_and_none_need_no_model():
    assert len(MaxSimCompressor(model=WordVectors(), k=99).compress_documents(DOCUMENTS, "a")) == 22
    assert MaxSimCompressor(model="no/such-model").compress_documents([], "a") == []


def test_a_misspelt_option_is_refused():
    with pytest.raises(ValidationError, match="top_n"):
        MaxSimCompressor(top_n=3)
