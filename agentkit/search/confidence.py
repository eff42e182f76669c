"""Tells a real match from the best of poor ones."""

import numpy as np

from agentkit.search.dates import find_dates
from agentkit.search.features import lengthiness
from agentkit.search.mentions import share
from agentkit.search.question import Flags, Rows
from agentkit.search.ranker import Features
from agentkit.search.sentences import Sentences
from agentkit.search.structure import LINKS

# Fewer sentences than this do not show what cosine an unrelated one gets.
_LEAST_SENTENCES = 12
# A chunk's lead is measured from the mean of this many best chunks.
_TOP_CHUNKS = 8
# A name counts as asked for above this emphasis, in a question under this `lengthiness`.
_ASKED_EMPHASIS, _SHORT_QUESTION = 0.6, 0.5
# A document is the wrong one if it lacks more than this share of the names, by weight.
_MISSING_NAMES_THRESHOLD = 0.6


def confidence_features(table: Sentences, rows: Rows) -> Features:
    """How well each row matches by itself, whatever else was found."""
    question, owner, chunks = table.question, table.owner[rows], table.chunk[rows]
    words = table.focus.asking & ~question.is_pair
    # Ranking forgives a word that the documents lack. Here it counts against the match.
    rarity = table.rarity / question.emphasis
    weights = np.where(table.chunk_counts.any(axis=0), rarity, rarity.max(initial=0))
    weights *= question.emphasis * words
    bm25 = table.chunk_scores(slice(None), words)
    own = table.held(rows)
    governors = [table.held(table.columns[link][rows]) for link in LINKS]
    in_chunk = table.chunk_counts[chunks].clip(max=1)
    around = np.max([in_chunk, table.read.in_name[owner], *governors], axis=0)
    features: Features = {
        "cover": share(own, weights),
        "cover_around": share(around, weights),
        "keywords_lead": bm25[chunks] - np.sort(bm25)[-_TOP_CHUNKS:].mean(),
        "cover_document": share(table.read.held[owner], weights),
        "names_lacking": share(1 - around, weights * question.is_name),
        "asked_words": np.log(max(weights.sum() ** 2 / max(weights @ weights, 1e-9), 1)),
        "long_question": lengthiness(table),
        "misnamed": misnamed(table)[owner],
        "named": table.focus.naming.any(),
        "has_vectors": table.cosines is not None,
        "has_reranker": 0,
    }
    if table.cosines is not None and table.size >= _LEAST_SENTENCES:
        best = np.maximum.reduceat(table.cosines[:-1], table.chunk_firsts[:-1])
        features |= {
            "nearness": table.cosines[rows],
            "nearness_lead": best[chunks] - np.sort(best)[-_TOP_CHUNKS:].mean(),
        }
    return features


def misnamed(table: Sentences) -> Flags:
    """Which documents lack most of the question's names, or the number that goes with a name."""
    question, held = table.question, table.read.held
    if question.is_caseless and not table.focus.naming.any():
        return np.zeros(len(held), bool)  # Its names are only guesses.
    # A story or a log has many names that the answer need not.
    asked = table.focus.naming | (
        (question.emphasis > _ASKED_EMPHASIS) & (lengthiness(table) < _SHORT_QUESTION)
    )
    names = question.is_name & ~question.is_pair & ~question.is_date
    wrong = (
        share(held == 0, question.weights * question.emphasis * names) > _MISSING_NAMES_THRESHOLD
    )
    wrong &= ((held == 0) & names & asked).any(axis=1)
    # It is named for a year, and does not so much as mention the one that is asked for.
    in_fuller_date = question.terms_within(question.words_of(question.is_date & question.is_pair))
    if (years := question.is_last_year & asked & ~in_fuller_date).any():
        dated = [any(find_dates(f"{d.info.id} {d.info.title}")) for d in table.read.documents]
        wrong |= ~held[:, years].any(axis=1) & np.array(dated)
    # "9 Park Avenue" is not "5 Park Avenue", though the document may hold a 9 somewhere.
    pairs = question.is_name & question.is_pair
    numbers = np.array([any(map(str.isdigit, word)) for word in question.words], bool)
    numbers &= ~question.words_of(question.is_date)
    paired = (held[:, pairs] == 1) @ question.made_of[pairs]
    loose = (
        numbers
        & ~paired
        & (
            (paired & question.words_of(asked))
            @ (question.made_of[pairs].T @ question.made_of[pairs])
        )
    )
    result: Flags = wrong | loose.any(axis=1)
    return result
