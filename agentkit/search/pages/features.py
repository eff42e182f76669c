"""What a page's words, layout and sentence vectors say about its match with a question."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import TermTable, idf
from agentkit.scoring.maxsim import Vectors, first_rows
from agentkit.scoring.quantization import Quantized
from agentkit.scoring.words import pair_id
from agentkit.search.pages.naming import Question, Scores
from agentkit.search.phrasing import Flags
from agentkit.sources.parsed import Kind
from agentkit.store.protocol import StoredDocument
from agentkit.store.ranking import bm25_weights


@dataclass(frozen=True, slots=True, eq=False)
class _Layout:
    """What no question changes. Page `p`, from 0, has the sentences `firsts[p]:firsts[p + 1]`."""

    firsts: NDArray[np.intp]
    page_words: NDArray[np.intp]
    table_shares: Scores
    sentence_words: NDArray[np.int32]


_layouts: WeakKeyDictionary[TermTable, _Layout] = WeakKeyDictionary()


def _layout(document: StoredDocument) -> _Layout:
    if (layout := _layouts.get(document.terms)) is None:
        sentences, offsets = document.parsed.sentences, document.terms.offsets.astype(np.intp)
        pages = sentences["page"] - 1
        firsts = pages.searchsorted(np.arange(len(document.parsed.pages) + 1))
        rows = np.bincount(pages[sentences["kind"] == Kind.TABLE_ROW], minlength=len(firsts) - 1)
        layout = _layouts[document.terms] = _Layout(
            firsts,
            np.diff(offsets[firsts]),
            rows / np.maximum(np.diff(firsts), 1),
            np.diff(offsets).astype(np.int32),
        )
    return layout


def has_text(documents: Sequence[StoredDocument]) -> Flags:
    """For every page of the documents in order, whether it holds a sentence."""
    return np.concatenate([np.diff(_layout(document).firsts) > 0 for document in documents])


def word_features(
    question: Question, rest: Question, documents: Sequence[StoredDocument]
) -> dict[str, Scores]:
    """For every page of the documents in order: BM25 of the rest's `words` and `phrases` and of
    the `set_aside` words, the `line` that says most of the rest and least else, and its share of
    `table` rows."""
    ids, content = rest.ids.tolist(), rest.content.tolist()
    pairs = [pair_id(*ids[n : n + 2]) for n in range(len(ids) - 1) if all(content[n : n + 2])]
    words, asked = question.ids[question.content], rest.ids[rest.content]
    terms = np.unique(np.array([*words, *asked, *pairs], np.uint32))
    is_word, is_asked, is_pair = (np.isin(terms, some) for some in (words, asked, pairs))
    layouts = [_layout(document) for document in documents]
    term, sentence = scan_terms([document.terms for document in documents], terms)
    page_sizes = np.concatenate([np.diff(layout.firsts) for layout in layouts])
    pages, page = len(page_sizes), np.repeat(np.arange(len(page_sizes)), page_sizes)[sentence]
    length = np.concatenate([layout.sentence_words for layout in layouts])[sentence]
    counts = np.bincount(page * len(terms) + term, minlength=pages * len(terms))
    counts = counts.reshape(pages, len(terms))
    page_words = np.concatenate([layout.page_words for layout in layouts])
    saturated = bm25_weights(counts, page_words[:, None], float(page_words.mean()))
    rarity = idf(np.count_nonzero(counts, axis=0), pages) * counts.any(axis=0)
    of_rest = rarity / (rarity[is_asked].sum() or 1)
    held = np.bincount(sentence, (of_rest * is_asked)[term])[sentence]
    line = np.zeros(pages)
    np.maximum.at(line, page, held * np.bincount(sentence, is_asked[term])[sentence] / length)
    set_aside = saturated @ (rarity * (is_word & ~is_asked)) / (rarity[is_word].sum() or 1)
    # A title page holds these words only because it names the document.
    set_aside[first_rows(np.array([len(layout.page_words) for layout in layouts]))] = 0
    return {
        "words": saturated @ (of_rest * is_asked),
        "set_aside": set_aside,
        "phrases": saturated @ (of_rest * is_pair),
        "line": line,
        # Tables state facts in so few words that every other measure undervalues them.
        "table": np.concatenate([layout.table_shares for layout in layouts])
        * counts[:, is_asked].any(axis=1),
    }


def scan_terms(
    tables: Sequence[TermTable], terms: NDArray[np.uint32]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """`TermTable.find` for sorted terms that include each pair's words, less the titles.

    Sentences are numbered through all the tables. It spares sorting each document's postings,
    which costs more than all the rest of a search.
    """
    if not len(terms):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    # A first sieve, by the upper half of each id.
    likely = np.zeros(1 << 16, bool)
    likely[terms >> 16] = True
    found, sentences = [], 0
    for table in tables:
        places = likely.take(table.words.view("<u2")[1::2], mode="clip").nonzero()[0]
        owners = table.offsets.searchsorted(places.astype(np.uint32), "right") + (sentences - 1)
        found.append((places, owners, table.words[places]))
        sentences += len(table.offsets) - 1
    places, owners, words = map(np.concatenate, zip(*found, strict=True))
    adjacent = np.flatnonzero((np.diff(places) == 1) & (np.diff(owners) == 0))
    ids = np.concatenate([words, pair_id(words[adjacent], words[adjacent + 1])])
    which = terms.searchsorted(ids).clip(max=len(terms) - 1)
    keys = (np.concatenate([owners, owners[adjacent]]) * len(terms) + which)[terms[which] == ids]
    keys.sort()
    sentence, term = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(terms))
    return term, sentence


def sentence_features(
    query: Vectors, pages: Sequence[tuple[StoredDocument, int]]
) -> dict[str, Scores]:
    """The cosine of each page's best `sentence`, and of its sentences' mean: its `topic`."""
    features = {"sentence": np.zeros(len(pages)), "topic": np.zeros(len(pages))}
    filled, codes, scales = [], [], []
    for position, (document, page) in enumerate(pages):
        rows = slice(*_layout(document).firsts[page - 1 : page + 1])
        if document.vectors is not None and rows.start < rows.stop:
            filled.append(position)
            codes.append(document.vectors.codes[rows])
            scales.append(document.vectors.scales[rows])
    if filled:
        cosines = Quantized(np.concatenate(codes), np.concatenate(scales)).cosines(query[None])
        firsts = first_rows(np.array([len(each) for each in scales]))
        lengths = np.linalg.norm([s @ c for s, c in zip(scales, codes, strict=True)], axis=1)
        features["sentence"][filled] = np.maximum.reduceat(cosines[:, 0], firsts)
        features["topic"][filled] = np.add.reduceat(cosines[:, 0], firsts) / lengths.clip(1e-9)
    return features
