"""How every sentence of one document scores against a question."""

import math
from dataclasses import dataclass

from agentkit.readable import ReadableIndex
from agentkit.results.hits import Hit, Mode
from agentkit.results.tabular import Rows, Tabular
from agentkit.templates import render
from agentkit.versions.ranking import Versions

MAX_BARS = 400
LISTED = 5


@dataclass(frozen=True, repr=False)
class SentenceMap(Tabular):
    """A bar for each sentence in the document's order. `ranked` holds them best first."""

    query: str
    document: str
    ranked: list[Hit]

    def __repr__(self) -> str:
        return f"<SentenceMap of {len(self.ranked)} sentences in {self.document}>"

    def _rows(self) -> Rows:
        in_order = sorted(enumerate(self.ranked, 1), key=lambda pair: pair[1].start)
        return [
            {
                "rank": rank,
                "score": hit.score,
                "start": hit.start,
                "end": hit.end,
                "place": hit.place,
                "text": hit.text,
            }
            for rank, hit in in_order
        ]

    def _repr_html_(self) -> str:
        rows = self._rows()
        # In a long document a bar stands for the best of several neighbours.
        step = math.ceil(len(rows) / MAX_BARS) or 1
        bars = [
            min(rows[first : first + step], key=lambda row: row["rank"])
            for first in range(0, len(rows), step)
        ]
        scores = [bar["score"] for bar in bars] or [0]
        # Scores that span many powers of ten would leave all but a few bars flat.
        logarithmic = min(scores) > 0 and max(scores) / min(scores) > 1000
        levels = [math.log(score) for score in scores] if logarithmic else scores
        low, spread = min(levels), max(levels) - min(levels) or 1
        return render(
            "sentence_map.html",
            map=self,
            bars=[(bar, (level - low) / spread) for bar, level in zip(bars, levels, strict=False)],
            logarithmic=logarithmic,
            listed=LISTED,
        )


def map_sentences(
    index: ReadableIndex, query: str, document: str, *, mode: Mode = "hybrid"
) -> SentenceMap:
    """Score every sentence of a document: the first thing to look at when an answer is wrong.

    Args:
        index, document: The document, and the index that holds it.
        query, mode: As for `index.search`.

    Returns:
        A view for Jupyter, in which each sentence is shaded by its score.
    """
    hits = sorted(index.rank_sentences(query, document, mode=mode), key=lambda hit: -hit.score)
    with index.read() as view:
        return SentenceMap(query, document, Versions(view).marked(hits))
