"""The peer of the speed tables: LangChain's splitter and sentence-transformers."""

import numpy as np

from agentkit.encoders.loading import quiet_transformers
from agentkit.encoders.presets import preset
from agentkit.evaluation.labels import Region

MODELS = preset("cpu")
RERANKED = 20
DESCRIPTION = (
    "The chunk recipe is LangChain's splitter at 1,000 characters with 200 of overlap, and "
    "sentence-transformers with our encoder, in float32 by default. It is the usual recipe, not "
    "the best one for quality."
)


def splitter():
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    return RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=200, add_start_index=True)


def precisions(options):
    """Ours is int8 on a CPU. torch has no faster int8 than its bfloat16, where that is native."""
    from agentkit.encoders.device import choose_device, choose_dtype

    fastest = str(choose_dtype(choose_device(options.device))).removeprefix("torch.")
    return list(dict.fromkeys(["float32", fastest]))


def peer_encoder(options, dtype="float32"):
    from sentence_transformers import SentenceTransformer

    with quiet_transformers():
        model = SentenceTransformer(
            MODELS.sentence_model, device=options.device, model_kwargs={"dtype": dtype}
        )
    model.encode(["Warm up."])
    return model


def peer_reranker(options, dtype="float32"):
    from sentence_transformers import CrossEncoder

    with quiet_transformers():
        return CrossEncoder(MODELS.reranker, device=options.device, model_kwargs={"dtype": dtype})


def _pages(path):
    if path.suffix != ".pdf":
        return [path.read_text(encoding="utf-8")]
    from pypdfium2 import PdfDocument

    return [page.get_textpage().get_text_range() for page in PdfDocument(path)]


class ChunkIndex:
    """Reads, splits and encodes the files. Nothing is stored."""

    def __init__(self, files, model):
        pages = [(path.name, *page) for path in files for page in enumerate(_pages(path), 1)]
        self.chunks = splitter().create_documents(
            [text for *_, text in pages], [{"document": name, "page": n} for name, n, _ in pages]
        )
        texts = [chunk.page_content for chunk in self.chunks]
        self.vectors, self.model = model.encode(texts, normalize_embeddings=True), model

    def nearest(self, query, model=None):
        scores = self.vectors @ (model or self.model).encode(query)
        return [self.chunks[at] for at in np.argsort(-scores)[:200]]

    def search(self, query, model=None, reranker=None):
        near = self.nearest(query, model)[:RERANKED]
        if reranker is not None:
            scores = reranker.predict([(query, chunk.page_content) for chunk in near])
            near = [near[at] for at in np.argsort(-scores)]
        return [
            Region(
                c.metadata["document"], at := c.metadata["start_index"], at + len(c.page_content)
            )
            for c in near[:5]
        ]

    def search_pages(self, query):
        pages = ((c.metadata["document"], c.metadata["page"]) for c in self.nearest(query))
        return list(dict.fromkeys(pages))[:10]
