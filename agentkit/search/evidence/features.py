"""What ranks sentences: their own match, what they inherit, their form, and their document."""

import re

import numpy as np
from numpy.typing import NDArray

from agentkit.search import cues
from agentkit.search.evidence.candidates import share
from agentkit.search.evidence.network import Features
from agentkit.search.evidence.references import References
from agentkit.search.evidence.sheet import Sheet
from agentkit.search.evidence.traits import FLAGS
from agentkit.sources.parsed import NONE, Kind

GOVERNORS = ("heading", "lead", "antecedent", "opener", "source")
_DIGIT = re.compile(r"\d")
_CAPITALISED = re.compile(r" [A-Z]")


def sentence_features(sheet: Sheet, references: References) -> Features:
    """The features of each of `references.rows`."""
    rows = references.rows
    links = {name: targets[rows] for name, targets in sheet.links.items()}
    links["source"] = references.source[rows]
    return (
        _keywords(sheet, rows, links)
        | _meaning(sheet, rows, links)
        | _surroundings(sheet, rows)
        | _form(sheet, references, links)
        | _document(sheet, rows)
    )


def reranker_features(
    sheet: Sheet,
    references: References,
    first: NDArray[np.float64],
    read: NDArray[np.intp],
    logits: NDArray[np.float32],
) -> Features:
    """What the reranker said of the rows at positions `read`, and so of their neighbours."""
    rows = references.rows
    was_read, level, odds = np.zeros((3, sheet.size + 1))
    was_read[rows[read]] = 1
    level[rows[read]] = logits / 5
    odds[rows[read]] = np.exp((logits - logits.max()) / 3)
    around = {f"reranked_{n}": odds[sheet.links[n][rows]] for n in ("previous", "next", "lead")}
    # The earlier scores show where the likeliest answer is, and so which sentences may go with it.
    likely = np.zeros(sheet.size + 1)
    likely[rows] = np.exp(first - first.max())
    around |= {f"likely_{n}": likely[sheet.links[n][rows]] for n in ("previous", "next", "lead")}
    for name, starts in sheet.divisions.items():
        part = starts.searchsorted(rows, "right") - 1
        around[f"reranked_{name}"] = np.maximum.reduceat(odds[:-1], starts)[part]
        around[f"likely_{name}"] = np.add.reduceat(likely[:-1], starts)[part] / likely.sum()
    return {
        "first": (first - first.max()).clip(min=-10) / 3,
        "read": was_read[rows],
        "reranked": level[rows],
        "reranked_gap": was_read[rows] * (level[rows] - logits.max() / 5),
        "reranked_share": odds[rows],
        "reranked_best": logits.max() / 5,
    } | around


def _keywords(sheet: Sheet, rows: NDArray[np.intp], links: dict[str, NDArray[np.intp]]) -> Features:
    question, focus, owner = sheet.question, sheet.focus, sheet.owner[rows]
    own = sheet.held[rows].astype(np.float32)
    linked = {name: sheet.held[others].astype(np.float32) for name, others in links.items()}
    linked["title"] = np.array([c.in_title for c in sheet.candidates], dtype=np.float32)[owner]
    asked, rarity = sheet.asked[owner], sheet.rarity[owner]
    governed = np.max([own, linked["title"], *(linked[name] for name in GOVERNORS)], axis=0)
    nearby = np.max([own, linked["previous"], linked["next"]], axis=0)
    words = question.weights * ~question.is_pair * (question.frequencies > 0)
    names = question.weights * question.is_name * (question.frequencies > 0)

    def local(held: NDArray[np.float32], terms: NDArray[np.bool_]) -> NDArray[np.float64]:
        weights = rarity * terms
        return np.asarray((held * weights).sum(axis=1) / weights.sum(axis=1).clip(min=1e-9))

    cover = (own * asked).sum(axis=1)
    length = sheet.traits["words"][rows]
    compared = {
        "cover": cover,
        "cover_bm25": cover * 2.2 / (1.3 + 0.9 * length / np.median(length).clip(min=1)),
        "cover_rare": share(own, words * focus.asking),
        "cover_pairs": local(own, question.is_pair & focus.asking),
        "cover_plain": local(own, ~question.is_pair & ~question.is_name & focus.asking),
        "cover_governed": (governed * asked).sum(axis=1),
        "cover_whole_governed": share(governed, words),
        "cover_nearby": (nearby * asked).sum(axis=1),
    }
    features: Features = {
        "identifying": share(own, names * focus.identifying),
        "asked_names": share(own, names * focus.asking),
        "asked_names_governed": share(governed, names * focus.asking),
        "inherited_names": share(np.maximum(linked["antecedent"], linked["source"]), names),
        "opener_names": share(linked["opener"], names),
    }
    for name, value in compared.items():
        features[name] = 2 * value
        features[f"{name}_relative"] = value / max(value.max(), 1e-9)
    for name, held in linked.items():
        features[f"{name}_adds"] = 3 * ((held - own).clip(min=0) * asked).sum(axis=1)
    return features


def _meaning(sheet: Sheet, rows: NDArray[np.intp], links: dict[str, NDArray[np.intp]]) -> Features:
    lift, cosines = sheet.lift, sheet.cosines[rows]
    spread = 3 * max(float(sheet.cosines[:-1, 1].std()), 1e-3)
    whole, focused = ((cosines - cosines.max(axis=0)) / spread).T
    return {
        "dense": lift[rows],
        "dense_focused": focused,
        "dense_whole": whole,
        "dense_in_document": lift[rows] - _document_best(sheet, lift)[sheet.owner[rows]],
    } | {f"dense_{name}": lift[others] for name, others in links.items()}


def _surroundings(sheet: Sheet, rows: NDArray[np.intp]) -> Features:
    """How well the sentence's paragraph and section match: an answer often takes several."""
    features: Features = {}
    for name, starts in sheet.divisions.items():
        part = starts.searchsorted(rows, "right") - 1
        sizes = np.diff(starts, append=sheet.size)
        best = np.maximum.reduceat(sheet.match[:-1], starts)[part]
        mean = (np.add.reduceat(sheet.match[:-1], starts) / (sizes + 1))[part]
        features |= {
            f"{name}_best": best - best.max(),
            f"{name}_mean": 2 * (mean - mean.max()),
            f"{name}_size": np.log(sizes[part]).clip(max=4) / 2,
            f"{name}_start": 1 / (1 + rows - starts[part]),
        }
    above = sheet.links["heading"][sheet.links["heading"][rows]]
    return features | {
        "outer_heading": sheet.match[above] * (sheet.links["previous"][above] != NONE)
    }


def _form(sheet: Sheet, references: References, links: dict[str, NDArray[np.intp]]) -> Features:
    rows, asked = references.rows, sheet.focus.text
    traits, texts = sheet.traits[rows], list(references.texts.values())
    context = {
        row: sum(sheet.match[links[name][position]] for name in GOVERNORS)
        for position, row in enumerate(rows.tolist())
        if row in references.twins
    }
    twin_gap = [
        context[row] - max(context[twin] for twin in references.twins[row] if twin != row)
        if row in context
        else 0
        for row in rows.tolist()
    ]

    def gives(wanted: re.Pattern[str], given: re.Pattern[str]) -> NDArray[np.float64] | float:
        """1 where a sentence has the kind of answer that is asked for, and -1 where it lacks it."""
        if not wanted.search(asked):
            return 0
        return np.array([1.0 if given.search(text) else -1.0 for text in texts])

    features: Features = {
        "length": np.log1p(traits["words"]) - 3,
        "short": traits["words"] < 4,
        "position": traits["position"],
        "first_sentence": links["previous"] == NONE,
        "opens_paragraph": links["opener"] == NONE,
        "introduces": np.array([text.endswith(":") for text in texts]),
        "asks": np.array([text.endswith("?") for text in texts]),
        "has_figure": np.array([_DIGIT.search(text) is not None for text in texts]),
        "gives_number": gives(cues.ASKS_FOR_NUMBER, _DIGIT),
        "gives_time": gives(cues.ASKS_FOR_TIME, cues.MENTIONS_TIME),
        "gives_cause": gives(cues.ASKS_FOR_CAUSE, cues.GIVES_CAUSE),
        "gives_name": gives(cues.ASKS_FOR_NAME, _CAPITALISED),
        "gives_meaning": gives(cues.ASKS_FOR_MEANING, cues.DEFINES),
        "definition": np.array([cues.DEFINES.search(text) is not None for text in texts]),
        "gives_list": gives(cues.ASKS_FOR_LIST, cues.ENUMERATES),
        "first_person": np.array([cues.FIRST_PERSON.search(text) is not None for text in texts]),
        "capitals": np.log1p([len(_CAPITALISED.findall(text)) for text in texts]) / 2,
        "explains": references.explains[rows],
        "in_place": references.in_place[rows],
        "in_force": references.in_force[rows],
        "twin": np.isin(rows, list(context)),
        "twin_gap": np.tanh(3 * np.array(twin_gap)),
        "under_condition": sheet.traits["condition"][links["opener"]],
    }
    for flag in FLAGS:
        features[flag] = traits[flag]
    for kind in (Kind.HEADING, Kind.TABLE_HEADER, Kind.TABLE_ROW, Kind.LIST_ITEM):
        features[kind.name.lower()] = traits["kind"] == kind
    return features | {f"has_{name}": links[name] != NONE for name in ("lead", "source")}


def _document(sheet: Sheet, rows: NDArray[np.intp]) -> Features:
    owner, candidates = sheet.owner[rows], sheet.candidates
    return {
        "document_odds": sheet.odds[owner].clip(min=-12) / 3,
        "document_gap": (sheet.odds[owner] - sheet.odds.max()).clip(min=-3),
        "document_size": (np.log(sheet.sizes[owner]).clip(max=6) - 4) / 2,
        "titled": np.array([c.titled for c in candidates])[owner],
        "bridged": np.array([c.bridge is not None for c in candidates])[owner],
        "match_in_document": sheet.match[rows] - _document_best(sheet, sheet.match)[owner],
        "identified": bool(sheet.focus.identifying.any()),
    }


def _document_best(sheet: Sheet, values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum.reduceat(values[:-1], sheet.firsts)
