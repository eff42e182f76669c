"""The baselines on the text that agentkit parsed, saved in WORK for `fit_ranker.py --measure`.

python evals/baselines.py DATA WORK [SET ...]
"""

import argparse
import json
from functools import cache
from pathlib import Path
from statistics import fmean

from evidence_sets import DISTANT, ORDINARY, PAGED, family_of, measured_questions, open_index

from agentkit.encoders.reranker import Reranker
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.evaluation import metrics
from agentkit.evaluation.baselines import ENCODER, RERANKER, Baselines
from agentkit.evaluation.labels import Region

CHUNK_RECIPES = ["bm25", "bm25-titled", "chunks", "chunks-titled", "chunks-reranked"]
PAGE_RECIPES = ["bm25-pages", "bm25-titled"]
# Enough chunks to fill the reading budget, or ten pages.
DEPTH = 100


class QuickBaselines(Baselines):
    """The same two models on agentkit's runtime, which takes a quarter of the time."""

    def __init__(self, index):
        super().__init__(index)
        self.reader, encoder = Reranker(RERANKER), load_sentence_encoder(ENCODER)
        self.encoder = lambda kind: encoder
        # A query is pooled alone and with its markers, as sentence-transformers pools any text.
        self.vectors = cache(lambda chunks, kind: encoder.encode_queries(chunks.texts))

    @property
    def _reranker(self):
        return self

    def predict(self, pairs, **_):
        return self.reader.score(pairs[0][0], [text for _, text in pairs], 10**6)


def score(question, found):
    places = [document.metadata for document in found]
    if question.pages:
        pages = dict.fromkeys((place["document"], place["page"]) for place in places)
        return metrics.recall_at(dict.fromkeys(question.pages, 1), list(pages), 10)
    return metrics.sufficient(
        question, [Region(p["document"], p["start"], p["end"]) for p in places]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=[*ORDINARY, *DISTANT, *PAGED])
    options = parser.parse_args()
    saved, built = options.work / "baselines.json", {}
    figures = json.loads(saved.read_text()) if saved.exists() else {}
    for name in options.sets:
        if family_of(name) not in built:
            built = {family_of(name): QuickBaselines(open_index(options.data, options.work, name))}
        questions, figures[name] = measured_questions(options.data, options.work, name), {}
        for recipe in PAGE_RECIPES if name in PAGED else CHUNK_RECIPES:
            retriever = built[family_of(name)].retriever(recipe, k=DEPTH)
            scores = [score(question, retriever.invoke(question.text)) for question in questions]
            figures[name][recipe] = round(100 * fmean(s for s in scores if s is not None), 1)
        print(name, figures[name], flush=True)
        saved.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
