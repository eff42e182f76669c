"""What ranks sentences: their own match, their surroundings, their form and their document."""

import re

import numpy as np

from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.maxsim import top
from agentkit.scoring.quantization import unit
from agentkit.scoring.words import split_words, word_id
from agentkit.search import english
from agentkit.search.mentions import share
from agentkit.search.question import Rows, Scores
from agentkit.search.ranker import Features, log_softmax
from agentkit.search.references import Shortlist
from agentkit.search.sentences import LEAST_ODDS, Sentences
from agentkit.search.structure import LINKS
from agentkit.sources.common.parsed import NONE, Kind

_DIGIT = re.compile(r"\d")
_LIKELY, _NEAR, _ECHOES = 32, 500, 20
# Keyword features are divided by half of their best value plus this, so a poor best stays low.
_NORMALISER_FLOOR = 0.3
# Word coverage is divided by sqrt(length + offset), and scaled to be unchanged at 17 words.
_DENSITY_SCALE, _DENSITY_OFFSET = 5, 8
_GOVERNORS = (*LINKS, "source")


def sentence_features(table: Sentences, shortlist: Shortlist) -> Features:
    """The features of each shortlisted row."""
    rows = shortlist.rows
    links = {name: table.columns[name][rows] for name in LINKS}
    links["source"] = np.array([shortlist.source(row) for row in rows.tolist()], np.intp)
    links["previous"] = np.where(table.columns["opens_section"][rows], NONE, rows - 1)
    links["next"] = np.where(table.columns["opens_section"][rows + 1], NONE, rows + 1)
    odds = table.odds[table.owner[rows]]
    features = _keywords(table, rows, links) | _meaning(table, rows, links)
    features |= _form(table, shortlist, links) | _echoes(table, shortlist)
    return features | {"document_odds": odds.clip(min=LEAST_ODDS), "document_chance": np.exp(odds)}


def lengthiness(table: Sentences) -> float:
    """0 for a question of a few words, and 1 for one of a paragraph."""
    return float(
        np.clip(np.log((table.focus.asking & ~table.question.is_pair).sum() / 6 + 1e-9) / 2, 0, 1)
    )


def context_features(table: Sentences, rows: Rows, scores: Scores) -> Features:
    """Where the likely rows are, since an answer often takes several."""
    probabilities = np.zeros(table.size + 1)
    probabilities[rows] = np.exp(log_softmax(scores))
    groups = {
        "paragraph": (table.columns["opener"] == NONE).cumsum()[rows],
        "section": table.columns["opens_section"].cumsum()[rows],
        "document": table.owner[rows],
    }
    features: Features = {
        "likely": np.sqrt(probabilities[rows]),
        "likely_before": np.sqrt(probabilities[rows - 1]),
        "likely_after": np.sqrt(probabilities[rows + 1]),
        "likely_lead": np.sqrt(probabilities[table.columns["lead"][rows]]),
    }
    # By characters, since an answer's sentences may be of any length.
    middles = table.columns["length"].cumsum()[rows] - table.columns["length"][rows] / 2
    apart = middles[:, None] - middles[likely := top(probabilities[rows], _LIKELY)]
    near = np.exp(-np.abs(apart) / _NEAR) * (table.owner[rows, None] == table.owner[rows[likely]])
    features["likely_earlier"] = np.sqrt((near * (apart > 0)) @ probabilities[rows[likely]])
    features["likely_later"] = np.sqrt((near * (apart < 0)) @ probabilities[rows[likely]])
    for group, keys in groups.items():
        which = np.unique(keys, return_inverse=True)[1]
        features[f"likely_{group}"] = np.bincount(which, probabilities[rows])[which]
    if table.vectors is not None:
        # A row's mean cosine with the other likely ones. The extra 0.01 avoids dividing by zero.
        vectors = table.vectors.codes[rows] * table.vectors.scales[rows, None]
        alike = vectors @ (probabilities[rows].astype(np.float32) @ vectors) - probabilities[rows]
        features["likely_alike"] = _standard(alike / (1.01 - probabilities[rows]))
    return features


def _keywords(table: Sentences, rows: Rows, links: dict[str, Rows]) -> Features:
    question, focus, owner = table.question, table.focus, table.owner[rows]
    own = table.held(rows)
    linked = {name: table.held(others) for name, others in links.items()}
    title, chunks = table.read.in_name[owner], table.chunk[rows]
    governed = np.max([own, title, *(linked[name] for name in _GOVERNORS)], axis=0)
    around = np.maximum(governed, table.chunk_counts[chunks].clip(max=1))
    asked, words = table.asked[owner], focus.asking & ~question.is_pair
    pairs, names = focus.asking & question.is_pair, focus.asking & question.is_name
    length = table.columns["words"][rows]
    compared = {
        "cover": share(own, asked),
        "cover_dense": share(own, asked) * _DENSITY_SCALE / np.sqrt(length + _DENSITY_OFFSET),
        "cover_rare": share(own, table.rarity * words),
        "cover_plain": share(own, asked * ~question.is_name),
        "cover_governed": share(governed, asked),
        "cover_governed_rare": share(governed, table.rarity * words),
        "cover_neighbours": share(np.max([own, linked["previous"], linked["next"]], axis=0), asked),
        "cover_around": share(around, table.rarity * words),
        "chunk_bm25": table.chunk_scores(chunks, words),
    }
    features: Features = {
        "pairs": share(own, table.rarity * pairs),
        "chunk_pairs": table.chunk_scores(chunks, pairs),
        "names": share(own, table.rarity * names),
        "names_governed": share(governed, table.rarity * names),
        "naming": share(own * ~focus.asking, table.rarity * focus.naming),
        "only_asked": (own @ words / (length + 1)).clip(max=1),
        "long_question": lengthiness(table),
    }
    for name, value in compared.items():
        features[name] = value / (value.max() / 2 + _NORMALISER_FLOOR)
    for name, held in (linked | {"title": title}).items():
        if name != "source":
            features[f"{name}_adds"] = share((held - own).clip(min=0), asked)
    return features


def _meaning(table: Sentences, rows: Rows, links: dict[str, Rows]) -> Features:
    if table.vectors is None or table.cosines is None or table.query is None:
        return {"has_vectors": 0}
    spread = 3 * max(float(table.cosines.std()), 1e-3)
    firsts = np.flatnonzero(np.diff(table.chunk[rows], prepend=-1))
    scales = table.vectors.scales[rows] * table.columns["words"][rows].astype(np.float32)
    sums = np.add.reduceat(table.vectors.codes[rows] * scales[:, None], firsts)
    chunks = np.repeat(unit(sums) @ unit(table.query[None])[0], np.diff(firsts, append=len(rows)))
    best = np.maximum.reduceat(table.lift[:-1], table.read.firsts[:-1])
    return {
        "has_vectors": 1,
        "meaning": table.lift[rows],
        "meaning_gap": (table.cosines[rows] - table.cosines[rows].max()) / spread,
        "meaning_in_document": table.lift[rows] - best[table.owner[rows]],
        "meaning_of_chunk": (chunks - chunks.max()) / (5 * max(float(chunks.std()), 1e-4)),
    } | {
        f"meaning_of_{name}": table.lift[others]
        for name, others in links.items()
        if name != "source"
    }


def _form(table: Sentences, shortlist: Shortlist, links: dict[str, Rows]) -> Features:
    rows, texts, columns = shortlist.rows, shortlist.texts.values(), table.columns
    governed = np.sum([table.match[links[name]] for name in _GOVERNORS], axis=0)
    inherited = dict(zip(rows.tolist(), governed, strict=True))
    twin_gap = [
        inherited[row]
        - max(
            (inherited[t] for t in shortlist.twins.get(row, ()) if t != row), default=inherited[row]
        )
        for row in shortlist.texts
    ]
    figures = np.array([_DIGIT.search(text) is not None for text in texts])
    features: Features = {
        "length": np.log1p(columns["words"][rows]),
        "short": columns["words"][rows] < 4,
        "opens_paragraph": links["opener"] == NONE,
        "gives_figure": (2 * figures - 1) * bool(english.ASKS_FOR_FIGURE.search(table.focus.text)),
        "twin_gap": np.tanh(3 * np.array(twin_gap)),
    }
    for kind in (Kind.HEADING, Kind.TABLE_HEADER, Kind.TABLE_ROW, Kind.LIST_ITEM):
        features[kind.name.lower()] = columns["kind"][rows] == kind
    return features


def _echoes(table: Sentences, shortlist: Shortlist) -> Features:
    """Titles, legends and references may repeat a question, and state nothing."""
    rows, columns = shortlist.rows, table.columns
    asked = {word_id(word) for word in table.question.words}
    covered = table.cover[rows] / max(table.cover[rows].max(), 1e-9)
    forms = np.zeros((len(rows), 4))
    for at in top(covered, _ECHOES).tolist():
        row = int(rows[at])
        text, heading, opener = (
            shortlist.texts[row],
            columns["heading"][row],
            columns["opener"][row],
        )
        opening = text if opener == NONE else f"{table.text(opener)[:80]} {text}"
        ids = {word_id(word) for word in split_words(text) if not is_stop_word(word)}
        prose = columns["kind"][row] in (Kind.PROSE, Kind.LIST_ITEM)
        forms[at] = (
            bool(english.CITES.match(opening))
            or (heading != NONE and bool(english.REFERENCES.search(table.text(heading)))),
            bool(english.LEGEND.match(opening)),
            text.endswith("?"),
            prose * (len(ids & asked) / max(len(ids), 1)) ** 3,
        )
    names = "reference", "legend", "question", "echo"
    return dict(zip(names, forms.T * covered, strict=True))


def _standard(values: Scores) -> Scores:
    standard: Scores = (values - values.mean()) / max(values.std(), 1e-6)
    return standard
