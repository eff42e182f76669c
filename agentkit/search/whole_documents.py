"""MaxSim over whole documents: each query vector may find its best match on any page."""

from collections.abc import Sequence

import numpy as np

from agentkit.encoders.pages import PageEncoder
from agentkit.scoring.maxsim import Vectors, token_maxima
from agentkit.search.page_hits import Warn, require_vectors
from agentkit.store.protocol import PAGES, Match, View

# Up to this many documents all are scored. Beyond it, those of this many best pages are.
_CANDIDATES = 1000


def search_documents(
    view: View, queries: Sequence[str], *, k: int, page_encoder: PageEncoder | None, warn: Warn
) -> list[list[Match]]:
    """For each query, its best documents."""
    encoded = require_vectors(view, page_encoder, warn).encode_queries(queries)
    limit = max(_CANDIDATES, 10 * k)
    names = [info.id for info in view.documents() if PAGES in info.stages]
    if len(names) <= limit:
        return _rank(view, encoded, names, k)
    return [
        _rank(view, [query], sorted({match.document for match in pages}), k)[0]
        for query, pages in zip(
            encoded, view.by_page_vectors(encoded, limit, exact=False), strict=True
        )
    ]


def _rank(view: View, queries: list[Vectors], names: list[str], k: int) -> list[list[Match]]:
    ranked: list[list[Match]] = [[] for _ in queries]
    for name in names:
        vectors = view.page_vectors(name)
        if vectors is None or not len(vectors.codes):
            continue
        for query, matches in zip(queries, ranked, strict=True):
            score = np.sum(token_maxima(query, vectors).max(axis=1), dtype=np.float64)
            matches.append(Match(name, 0, float(score)))
    return [sorted(matches, key=lambda match: -match.score)[:k] for matches in ranked]
