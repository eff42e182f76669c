"""Adds pictures to a ranking of pages: by their words in any format, and by how they look."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from agentkit.results.hits import PageHit
from agentkit.results.pictures import Picture
from agentkit.scoring.keywords import TermTable, idf, is_stop_word
from agentkit.scoring.maxsim import Vectors
from agentkit.scoring.words import FAMILY_MASK, split_words, word_id
from agentkit.search.question import Scores
from agentkit.sources import Parsed, split_into_pages
from agentkit.sources.locators import page_locator
from agentkit.store.protocol import StoredDocument, View

# The leading pages by text, and the nearest pictures, that are ranked together.
_POOL, _NEAREST = 16, 16
# Neither is fitted. Below this cosine a picture is unrelated, however poorly the text matches, and
# it must be likelier by this much, in log-odds, to pass a page of text.
_LEAST_COSINE, _MARGIN = 0.05, 1.0
WEIGHTS_FILE = Path(__file__).with_name("picture_weights.json")


class PictureParts:
    """A `View` in which a document that has pictures but no pages is cut into page-sized parts."""

    _cut: ClassVar[WeakKeyDictionary[TermTable, tuple[Parsed, TermTable]]] = WeakKeyDictionary()

    def __init__(self, view: View) -> None:
        self._view = view
        self._pageless: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        return list(map(self._with_parts, self._view.load(documents)))

    def without_parts(self, hits: Iterator[PageHit]) -> Iterator[PageHit]:
        """Of those parts, only the ones with a picture are hits, and they have no page number."""
        for hit in hits:
            if hit.document not in self._pageless:
                yield hit
            elif hit.pictures:
                pictures = tuple(replace(each, page=None) for each in hit.pictures)
                picture = replace(hit.picture, page=None) if hit.picture else pictures[0]
                passages = tuple(replace(span, page=None) for span in hit.passages)
                yield replace(hit, page=None, picture=picture, pictures=pictures, passages=passages)

    def _with_parts(self, document: StoredDocument) -> StoredDocument:
        if document.parsed.pages or not document.parsed.pictures:
            return document
        self._pageless.add(document.info.id)
        if document.terms not in self._cut:
            # What ranking derives from a document is cached by its terms, so those are copied.
            self._cut[document.terms] = split_into_pages(document.parsed), replace(document.terms)
        parsed, terms = self._cut[document.terms]
        return replace(document, parsed=parsed, terms=terms)


@dataclass(frozen=True, slots=True)
class CandidatePages:
    """The pages that a question's words or its nearest pictures bring up. Arrays run over them."""

    hits: list[PageHit]
    # The log of each page's probability by its text, and what was subtracted to make it one.
    text: Scores
    offset: float
    # The picture on each page that is nearest to the question, and its cosine.
    pictures: list[Picture | None]
    cosines: Scores
    # The largest share of the question's words, weighed by rarity, that one leading page holds.
    coverage: float

    def features(self) -> Scores:
        """For each page: its cosine, the best of all cosines, the coverage, and 1."""
        best = self.cosines.max(initial=0)
        ones = np.ones(len(self.hits))
        return np.column_stack([self.cosines, best * ones, self.coverage * ones, ones])


def fused_scores(text: Scores, features: Scores, weights: Scores) -> Scores:
    """A page is wanted for its text or for its picture, and scores as the likelier of the two."""
    looks = np.where(features[..., 0] > _LEAST_COSINE, features @ weights - _MARGIN, -np.inf)
    fused: Scores = np.maximum(text, looks)
    return fused


def with_pictures(
    view: View, query: str, vector: Vectors | None, hits: Iterator[PageHit]
) -> Iterator[PageHit]:
    """Rank pages by their text and their pictures together.

    Args:
        view: The documents.
        query: The question.
        vector: The question in the image model's space, if there is such a model.
        hits: The pages as their text ranks them.

    Returns:
        The hits, best first, each with the picture that matched.
    """
    if vector is None:
        yield from map(_with_quoted_picture, hits)
        return
    pool = gather(view, query, vector, hits)
    scores = fused_scores(pool.text, pool.features(), shipped_weights())
    # `weak` judges words. A picture lifts it if it is likelier than all the text together.
    is_likely = fused_scores(pool.text - np.inf, pool.features(), shipped_weights()) > -_MARGIN
    for at in np.argsort(-scores, kind="stable").tolist():
        hit = replace(_with_quoted_picture(pool.hits[at]), score=float(scores[at] + pool.offset))
        hit = replace(hit, weak=hit.weak and not is_likely[at])
        by_look = scores[at] > pool.text[at]
        yield replace(hit, picture=pool.pictures[at]) if by_look else hit
    given = {(hit.document, hit.page) for hit in pool.hits}
    yield from (_with_quoted_picture(hit) for hit in hits if (hit.document, hit.page) not in given)


def gather(view: View, query: str, vector: Vectors, hits: Iterator[PageHit]) -> CandidatePages:
    """Take the leading `hits`, and add the pages of the nearest pictures."""
    [nearest] = view.by_picture_vectors(vector[None], _NEAREST)
    leading = list(islice(hits, _POOL))
    names = {hit.document for hit in leading} | {match.document for match in nearest}
    documents = {each.info.id: each for each in view.load(sorted(names))}
    pages = {(documents[hit.document].info.content_hash, hit.page): hit for hit in leading}
    pooled = list(leading)
    for name, position, _ in nearest:
        document = documents[name]
        page = document.parsed.pictures[position].page
        # Copies of one file count once.
        if (key := (document.info.content_hash, page)) not in pages:
            pages[key] = replace(page_hit(document, page, 0.0), weak=True)
            pooled.append(pages[key])
    scores = np.minimum.accumulate([hit.score for hit in leading])
    offset = float(np.logaddexp.reduce(scores)) if leading else 0.0
    unranked = scores.min(initial=offset) - offset - 1
    text = np.append(scores - offset, [unranked] * (len(pooled) - len(leading)))
    best = [_nearest_on(hit, documents[hit.document].parsed, vector) for hit in pooled]
    return CandidatePages(
        hits=pooled,
        text=text,
        offset=offset,
        pictures=[picture for _, picture in best],
        cosines=np.array([cosine for cosine, _ in best]),
        coverage=_coverage(view, query, leading[:3]),
    )


def page_hit(document: StoredDocument, page: int | None, score: float) -> PageHit:
    """A page as a hit, without passages. With no `page`, it is a document of pictures alone."""
    parsed = document.parsed
    start, end = parsed.pages[page - 1] if page else (0, len(parsed.text))
    return PageHit(
        document=document.info.id,
        start=start,
        end=end,
        page=page,
        line=None,
        locator=page_locator(document.info, parsed, page) if page else None,
        text=parsed.text[start:end],
        title=document.info.title,
        score=score,
        pictures=parsed.pictures_near(page, start, end),
        metadata=document.info.metadata,
    )


@cache
def shipped_weights() -> Scores:
    return np.array(list(json.loads(WEIGHTS_FILE.read_text("utf-8")).values()))


def _nearest_on(hit: PageHit, parsed: Parsed, vector: Vectors) -> tuple[float, Picture | None]:
    rows = () if parsed.picture_vectors is None else parsed.picture_vectors
    scored = [
        (float(rows[p.number - 1] @ vector), p) for p in hit.pictures if p.number <= len(rows)
    ]
    return max(scored, key=lambda pair: pair[0], default=(0.0, None))


def _coverage(view: View, query: str, hits: list[PageHit]) -> float:
    asked = sorted({word_id(w) | FAMILY_MASK for w in split_words(query) if not is_stop_word(w)})
    rarity = idf(view.document_frequencies(asked), view.document_count() + 1)
    held = [{word_id(w) | FAMILY_MASK for w in split_words(f"{h.title} {h.text}")} for h in hits]
    shares = [rarity[[term in words for term in asked]].sum() for words in held if asked]
    return float(max(shares, default=0) / max(rarity.sum(), 1e-9))


def _with_quoted_picture(hit: PageHit) -> PageHit:
    """The picture whose words or caption the best passage holds."""
    for span in hit.passages[:1]:
        for each in hit.pictures:
            overlaps = max(each.start, span.start) < min(each.end, span.end)
            if overlaps or (each.caption and each.caption[:40] in span.text):
                return replace(hit, picture=each)
    return hit
