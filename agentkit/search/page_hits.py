"""Page search in each mode."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np

from agentkit.encoders.pages import PageEncoder
from agentkit.errors import UsageError
from agentkit.results.documents import DocumentInfo
from agentkit.results.hits import Mode, PageHit, Span
from agentkit.scoring.maxsim import Vectors, top
from agentkit.search.custom_ranking import rerank_pages
from agentkit.search.hits import descending, diversified
from agentkit.search.page_ranking import RankedPages, rank_pages
from agentkit.search.passages import PassageBudget, passage_rows, span_of
from agentkit.search.pictures import PictureParts, page_hit, with_pictures
from agentkit.search.question import Flags
from agentkit.search.stages import RankedSentences, SearchModels, rank_questions, rounds
from agentkit.search.subjects import interleave, split_subjects
from agentkit.store.protocol import PAGES, Match, StoredDocument, View

Warn = Callable[[str], None]

_NEAREST_PAGES = 16
_PASSAGES = 3
_HOW_TO_ADD = "Add them with pages=True, or run `agentkit index` on them with --pages."


def search_pages(
    view: View,
    queries: Sequence[str],
    *,
    k: int,
    mode: Mode,
    models: SearchModels,
    page_encoder: PageEncoder | None,
    warn: Warn,
    looks: Vectors | None = None,
) -> list[list[PageHit]]:
    """For each query, its best pages. `looks` has the queries in the image model's space."""
    if mode == "dense":
        encoded = require_vectors(view, page_encoder, warn).encode_queries(queries)
        return [_bare_hits(view, found) for found in view.by_page_vectors(encoded, k, exact=True)]
    met: dict[str, DocumentInfo] = {}

    def has_pages(document: StoredDocument) -> bool:
        met[document.info.id] = document.info
        return bool(document.parsed.pages)

    parts, found = PictureParts(view), []
    parted = cast(View, parts)
    for at, hits in enumerate(_rankings(parted, queries, models, page_encoder, has_pages)):
        fused = with_pictures(parted, queries[at], None if looks is None else looks[at], hits)
        found.append(list(islice(descending(parts.without_parts(fused)), k)))
    if not any(found):
        _require_pages([] if any(i.pictures for i in view.documents()) else view.documents())
    left_out = [info for info in met.values() if not (info.pages or info.pictures)]
    _warn(left_out, "pages", "are left out", warn)
    if page_encoder or models.encoder:
        _warn(_unencoded(met.values()), "page vectors", "are ranked without MaxSim", warn)
    return found


def require_vectors(view: View, encoder: PageEncoder | None, warn: Warn) -> PageEncoder:
    """Says why MaxSim alone can rank nothing, or warns of what it will leave out."""
    documents = view.documents()
    _require_pages(documents)
    if encoder is None or (documents and not any(PAGES in info.stages for info in documents)):
        raise UsageError(
            "These documents have no page vectors, which ranking by MaxSim alone needs. "
            f"{_HOW_TO_ADD} The keyword preset has none."
        )
    _warn([info for info in documents if not info.pages], "pages", "are left out", warn)
    _warn(_unencoded(documents), "page vectors", "are left out", warn)
    return encoder


def pages_of(
    view: View,
    ranked: RankedSentences,
    models: SearchModels,
    encoder: PageEncoder | None,
    seen: Sequence[Match] = (),
) -> RankedPages:
    """The pages of the documents that a ranking read."""
    tokens = encoder.encode_queries([ranked.table.focus.brief])[0] if encoder else None
    leads = encoder is not None and _leads(encoder, models)
    return rank_pages(view, ranked, models.ranker["pages"], tokens, list(seen), leads=leads)


def _leads(encoder: PageEncoder, models: SearchModels) -> bool:
    """Whether MaxSim sees what sentence vectors, which are far quicker to search, do not."""
    return encoder.reads_images or models.encoder is None


def _rankings(
    view: View,
    queries: Sequence[str],
    models: SearchModels,
    encoder: PageEncoder | None,
    keep: Callable[[StoredDocument], bool],
    *,
    split: bool = True,
) -> Iterator[Iterator[PageHit]]:
    nearest = None
    if encoder is not None and _leads(encoder, models):
        nearest = view.by_page_vectors(encoder.encode_queries(queries), _NEAREST_PAGES, exact=False)

    def ranking(first: RankedSentences | None, seen: Sequence[Match]) -> Iterator[PageHit]:
        # A document with no text at all is known only by how it looks.
        unread = {d.info.id for d in view.load([m.document for m in seen]) if not d.info.sentences}
        pictures = _bare_hits(view, [match for match in seen if match.document in unread])
        for ranked in rounds(view, first, models, keep=keep):
            pages = pages_of(view, ranked, models, encoder, seen)
            for hit in _hits(ranked, pages, ranked.weak(models.ranker)):
                maxsim = next((m.score for m in seen if m[:2] == (hit.document, hit.page)), -np.inf)
                while pictures and pictures[0].score > maxsim:
                    yield replace(pictures.pop(0), score=hit.score)
                yield hit
        yield from pictures

    def for_each_subject(first: RankedSentences | None, seen: Sequence[Match]) -> Iterator[PageHit]:
        subjects = split_subjects(first.documents) if first and split else []
        own = models.for_parts_of(first)
        parts = _rankings(view, subjects, own, encoder, keep, split=False) if subjects else ()
        hits = ranking(first, seen)
        if first and models.custom_reranker:
            hits = rerank_pages(first.table, hits, models.custom_reranker)
        return interleave([hits, *parts])

    # The user's reranker reads whole pages, so it need not read their sentences too.
    ours = replace(models, custom_reranker=None)
    firsts = rank_questions(view, queries, ours, keep=keep, nearest=nearest)
    return map(for_each_subject, firsts, nearest or [[] for _ in queries])


def _hits(ranked: RankedSentences, pages: RankedPages, weak: Flags) -> Iterator[PageHit]:
    table, rows = ranked.table, ranked.shortlist.rows
    worth = PassageBudget.of(table, rows, ranked.scores)
    # Rows that the shortlist left out come after those in it.
    merit, taken = worth.probabilities + table.match[:-1] * 1e-6, np.zeros(table.size, bool)
    copies = dict(zip((d.info.id for d in table.read.documents), ranked.copies, strict=True))
    owners = np.unique([document.info.id for document, _ in pages.pages], return_inverse=True)[1]
    shown = np.zeros(len(owners), np.intp)
    for at in diversified(pages.scores, owners, shown):
        shown[owners[at]] += 1
        first, passages = int(pages.firsts[at]), list[Span]()
        for row in (first + top(merit[first : pages.firsts[at + 1]], 4 * _PASSAGES)).tolist():
            if not taken[row] and merit[row] > 0 and len(passages) < _PASSAGES:
                low, high = passage_rows(table, row, taken, worth)
                taken[low : high + 1] = True
                passages.append(span_of(table, low, high))
        document, page = pages.pages[at]
        hit = page_hit(document, page, float(pages.scores[at]))
        is_weak = bool(weak[first : pages.firsts[at + 1]].all())
        yield replace(hit, passages=tuple(passages), copies=copies[hit.document], weak=is_weak)


def _bare_hits(view: View, matches: Sequence[Match]) -> list[PageHit]:
    loaded = view.load(list(dict.fromkeys(match.document for match in matches)))
    documents = {document.info.id: document for document in loaded}
    return [page_hit(documents[name], page, score) for name, page, score in matches]


def _require_pages(documents: Sequence[DocumentInfo]) -> None:
    if documents and not any(info.pages for info in documents):
        raise UsageError(f"These documents are text without pages. {_HOW_TO_ADD}")


def _unencoded(documents: Iterable[DocumentInfo]) -> list[DocumentInfo]:
    return [info for info in documents if info.pages and PAGES not in info.stages]


def _warn(documents: Sequence[DocumentInfo], lacked: str, effect: str, warn: Warn) -> None:
    if documents:
        first = min(info.id for info in documents)
        warn(f"Documents without {lacked}, such as {first!r}, {effect}. {_HOW_TO_ADD}")
