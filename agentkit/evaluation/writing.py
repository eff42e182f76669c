"""Has a chat model write questions about documents, and checks their labels in code."""

import hashlib
import json
import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import chain, pairwise, zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from agentkit.agent.models import load_chat_model, model_name
from agentkit.common.files import replacing
from agentkit.errors import ModelError, ServiceError, SourceError, UsageError
from agentkit.evaluation.chunks import Chunks, heading, terms
from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.evaluation.datasets.questions import UNANSWERABLE
from agentkit.evaluation.datasets.tables import WRITABLE
from agentkit.evaluation.labels import MODEL_LABELLED
from agentkit.evaluation.matching import holds, is_yes_or_no, words
from agentkit.results.spreadsheets import table_bytes
from agentkit.sources.common.parsed import NONE, Kind, Parsed

Row = dict[str, Any]

TRIES_PER_QUESTION = 5
# Replies in a row without a usable question, after which more calls would only cost more.
PATIENCE = 30
# In characters: what the model is shown of a document's start and of a place in it, and the
# longest run of words that a question may share with that place.
OPENING, EXCERPT, COPIED = 300, 900, 30
# How much of an unanswerable question must be words that its documents never use.
NEW_SHARE = 0.2

TASKS = {
    "fact": "asks for one fact that the excerpt states",
    "paraphrase": "asks for one fact that the excerpt states, but in different words",
    "procedure": "asks how to do what the excerpt describes",
    "table": "asks for one cell in the last row of the excerpt, naming its row and column",
    "two places": "cannot be answered without both the passage and the excerpt",
    UNANSWERABLE: "fits the subject, but asks about something that the document never mentions",
}
_ASKING = """Document: {about}

{shown}

Write one short question that {task}. Its reader has many documents and cannot see this one, so \
the question must name whom or what this document is about. Use your own words and the document's \
language, and write nothing else."""
# A second call, since a model that writes question and answer together makes the answer up.
_ANSWERING = """Text:
{text}

Question: {question}

Copy from the text, exactly, the few words that are needed to answer the question (of several \
steps, the first). Write nothing else. If the text does not help, write NONE."""
_STEPS = (Kind.LIST_ITEM, Kind.CODE)
# What a model puts around its words: a label, quotation marks or emphasis.
_BARE = re.compile(r'(?:\W*(?:question|answer)\W*?:)?[\s*"“]*(.*?)[\s*"”]*$', re.I | re.M)
_ASIDE = re.compile(r",? (according to|as \w+ in) th(e|is) (\w+ )?(excerpt|passage|document)\b")
_POINTING = re.compile(r"\b(excerpt|th(e|is) passage|this (document|text|table|section))\b", re.I)


class QuestionWriter:
    """Calls a model once for each prompt, and caches the parsed replies in the file `journal`."""

    def __init__(self, model: BaseChatModel, journal: Path) -> None:
        self.model, self.name, self._journal = model, model_name(model), journal
        self.saved: dict[str, list[Row]] = {}
        journal.parent.mkdir(parents=True, exist_ok=True)
        with journal.open("a+b") as file:
            # What follows the last line end is a row that an interruption cut short.
            lines = journal.read_bytes().split(b"\n")
            file.truncate(file.tell() - len(lines.pop()))
        for row in map(json.loads, lines):
            self.saved.setdefault(row["request"], []).append(row)

    def ask(self, about: str, prompt: str, read: Callable[[str, str], list[Row]]) -> list[Row]:
        """The cached rows, or else `read(request_id, reply)` after a call to the model."""
        request = hashlib.sha256(json.dumps([about, prompt]).encode()).hexdigest()[:16]
        if request not in self.saved:
            try:
                reply = self.model.invoke(prompt).text
            except Exception as error:  # each provider has errors of its own
                raise ServiceError(
                    f"{self.name} failed while writing questions: {error}. Those written so far "
                    "are kept: run the command again to go on."
                ) from error
            self.save(request, read(request, reply))
        return self.saved[request]

    def save(self, request: str, rows: list[Row]) -> None:
        self.saved[request] = rows = [row | {"request": request} for row in rows]
        with self._journal.open("a", encoding="utf-8", newline="\n") as lines:
            lines.write("".join(json.dumps(row) + "\n" for row in rows))


def in_turns(places: Mapping[str, Sequence[int]], seed: int) -> list[tuple[str, int]]:
    """The documents' places in random round-robin order: each has one before any has two."""
    rng, turns = random.Random(seed), []
    for document in sorted(places):
        rng.shuffle(own := list(places[document]))
        turns += [(turn, rng.random(), document, place) for turn, place in enumerate(own)]
    return [(document, place) for *_, document, place in sorted(turns)]


def write_questions(
    corpus: str | PathLike[str],
    model: str | BaseChatModel,
    out: str | PathLike[str],
    *,
    questions: int = 100,
    seed: int = 0,
    encoding: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Counter[str]:
    """Have a chat model write labelled questions about documents.

    Args:
        corpus: The documents.
        model: A chat model or its name. It is sent excerpts of the documents.
        out: The Excel, CSV or JSONL file to write. The model's replies are cached beside it, so
            the same call resumes.
        questions: The most questions to write.
        seed: Seeds the choice of excerpts.
        encoding: As for `Index.add`.
        progress: Called with the numbers of questions kept and wanted.

    Returns:
        The number kept of each kind of question, and under "dropped: ..." the others.
    """
    source, out = Path(corpus), Path(out)
    if not source.exists():
        raise SourceError(f"There is no file or folder at {source}.")
    if out.suffix.casefold() not in WRITABLE:
        raise UsageError(f"Questions are saved as {', '.join(WRITABLE)}, not as {out.name}.")
    if out.resolve().is_relative_to(source.resolve()):
        raise UsageError(f"A search would find the answers in {out}. Save it outside {source}.")
    writer = QuestionWriter(load_chat_model(model), out.with_name(f".{out.name}.replies"))
    if out.exists() and hashlib.sha256(out.read_bytes()).hexdigest() not in writer.saved:
        raise UsageError(f"{out} holds edits or other work, which would be lost. Name a new file.")
    drafts = _Drafts(dict(Corpus(source, encoding).readable()), writer)
    tally: Counter[str] = Counter()
    kept: dict[str, Row] = {}
    failures = 0
    try:
        for kind, document, place in drafts.plan(seed)[: TRIES_PER_QUESTION * questions]:
            row = drafts.write(kind, document, place)
            if isinstance(row, dict) and kept.setdefault(row["question"].casefold(), row) is row:
                tally[kind], failures = tally[kind] + 1, 0
            else:
                tally[f"dropped: {row if isinstance(row, str) else 'asked already'}"] += 1
                failures += 1
            if progress:
                progress(len(kept), questions)
            if len(kept) == questions or failures == PATIENCE:
                break
    finally:
        if kept:
            data = table_bytes(list(kept.values()), out.suffix.casefold())
            writer.save(hashlib.sha256(data).hexdigest(), [{"wrote": out.name}])
            with replacing(out) as file:
                file.write(data)
    if not tally:
        raise SourceError(f"{source} holds no text to ask about.")
    if not kept:
        reasons = ", ".join(f"{count} {reason}" for reason, count in tally.most_common())
        raise ModelError(f"{writer.name} wrote no usable question ({reasons}). Try a larger model.")
    return tally


class _Drafts:
    """Chooses excerpts, has the model write a question and answer for each, and checks them."""

    def __init__(self, documents: Mapping[str, Parsed], writer: QuestionWriter) -> None:
        self._documents, self._writer = documents, writer
        self._stems = {id_: _stems(heading(id_, d) + d.text) for id_, d in documents.items()}

    def plan(self, seed: int) -> list[tuple[str, str, int]]:
        """The kind, document and first sentence of each question, with the kinds taking turns."""
        plans = []
        for number, kind in enumerate(TASKS):
            places = {id_: _places(parsed, kind) for id_, parsed in self._documents.items()}
            plans.append([(kind, *place) for place in in_turns(places, seed * len(TASKS) + number)])
        return list(filter(None, chain.from_iterable(zip_longest(*plans))))

    def write(self, kind: str, document: str, first: int) -> Row | str:
        """A row of the file, or why the model's question is dropped."""
        parsed = self._documents[document]
        sentence = parsed.sentences[first]
        excerpt, clue = _excerpt(parsed, first, kind), []
        if kind in ("table", "two places"):
            other = sentence["lead"] if kind == "table" else _related(parsed, first, excerpt[0])
            clue = _excerpt(parsed, other, kind)
        section = _excerpt(parsed, sentence["heading"], "table")
        about = heading(document, parsed) + parsed.text[:OPENING]
        parts = ["Passage:", *clue, "\nExcerpt:"] if kind == "two places" else ["Excerpt:", *clue]
        shown = "\n".join([*section, *parts, *excerpt])
        id_, [question, *_] = self._ask(_ASKING.format(about=about, shown=shown, task=TASKS[kind]))
        question = _ASIDE.sub("", question)
        if not question.endswith(("?", "？", "؟")):
            return "not a question"
        # Neighbouring stems count as well, since "5 Park Avenue" is rarer than its words.
        [asked], seen = terms([question], "en_plus"), _stems(f"{about}\n{shown}")
        phrases = (f" {each} " for each in (*asked, *map(" ".join, pairwise(asked))))
        known = [phrase for phrase in phrases if phrase in seen]
        fitting = [each for each, held in self._stems.items() if all(p in held for p in known)]
        others = sum(self._documents[each].text != parsed.text for each in fitting)
        if not known or 10 * others >= len(self._documents) or _POINTING.search(question):
            return "could be about any document"

        def answered(lines: list[str], above: Sequence[str] = ()) -> tuple[str, str]:
            prompt = _ANSWERING.format(text="\n".join([*above, *lines]), question=question)
            found = (_copied(line, lines, question) for line in self._ask(prompt)[1])
            return next(filter(any, found), ("", ""))

        answer = quote = evidence = ""
        if kind == UNANSWERABLE:
            held = "".join(self._stems[each] for each in (document, *fitting))
            nearest = excerpt + _excerpt(parsed, _related(parsed, first, question), kind)
            new = sum(f" {stem} " not in held for stem in asked)
            if new < NEW_SHARE * len(asked) or any(answered(nearest)):
                return "the documents may answer it"
            document = ""
        else:
            answer, quote = answered(excerpt, [*section, *clue] if kind == "table" else section)
            if not quote:
                return "its answer is not in the passage"
            if kind == "procedure":
                end = parsed.sentences["end"][first + len(excerpt) - 1]
                quote = parsed.text[sentence["start"] : end]
            if _copies(question, quote, heading(document, parsed), kind == "paraphrase"):
                return "copies the passage"
            if clue:
                evidence = clue[0] if kind == "table" else answered(clue)[1]
                if not evidence or holds(" ".join(clue), answer):
                    return "one place answers it"
        labels = {"answer": answer, "document": document, "quote": quote, "evidence": evidence}
        credit = {"capability": kind, "written_by": f"{self._writer.name} ({MODEL_LABELLED})"}
        return {"id": f"{MODEL_LABELLED}-{id_}", "question": question, **labels, **credit}

    def _ask(self, prompt: str) -> tuple[str, list[str]]:
        """The request's id, and the lines of the reply."""
        [row] = self._writer.ask(self._writer.name, prompt, lambda _, reply: [{"reply": reply}])
        return row["request"], _BARE.findall(row["reply"].strip())


def _stems(text: str) -> str:
    return f" {' '.join(terms([text], 'en_plus')[0])} "


def _content(text: str) -> set[str]:
    return set(_stems(text).split())


def _places(parsed: Parsed, kind: str) -> list[int]:
    """The sentences at which an excerpt for this kind of question can start."""
    kinds, leads = parsed.sentences["kind"].tolist(), parsed.sentences["lead"].tolist()
    if kind == "table":
        return [n for n, it in enumerate(kinds) if it == Kind.TABLE_ROW and leads[n] != NONE]
    if kind == "procedure":
        steps = [it in _STEPS for it in kinds]
        return [n for n in range(len(kinds) - 1) if steps[n + 1] and not steps[n]]
    prose = [n for n, it in enumerate(kinds) if it in (Kind.PROSE, Kind.LIST_ITEM, Kind.TURN)][::3]
    return prose if len(prose) > 2 or kind != "two places" else []


def _excerpt(parsed: Parsed, first: int, kind: str) -> list[str]:
    """One row, a lead-in with its steps, or up to three sentences under one heading."""
    most = 0 if first == NONE else {"table": 1, "procedure": EXCERPT}.get(kind, 3)
    sentences: list[str] = []
    for start, end, part in parsed.sentences[["start", "end", "kind"]][first:][:most].tolist():
        ended = part not in _STEPS if kind == "procedure" else part == Kind.HEADING
        if sentences and (ended or end - parsed.sentences["start"][first] > EXCERPT):
            break
        sentences.append(parsed.text[start:end][:EXCERPT])
    return sentences


def _related(parsed: Parsed, first: int, text: str) -> int:
    """The distant sentence that has most in common with the text."""
    others = [n for n in _places(parsed, "fact") if abs(n - first) > 3] or [0]
    spans = parsed.sentences[others][["start", "end"]].tolist()
    return others[int(Chunks({"": parsed}, lambda _: spans).bm25(text).argmax())]


def _copied(answer: str, sentences: list[str], question: str) -> tuple[str, str]:
    """The part of the answer that is new to the question, and its sentence; or empty strings."""
    said, news = answer.split(), _content(answer) - _content(question)
    for sentence in sentences:
        if news and news <= _content(sentence) and not is_yes_or_no(answer):
            # A model often restates the question first, or retells the whole sentence.
            tails = (" ".join(said[start:]) for start in range(len(said)))
            exact = (tail for tail in tails if news <= _content(tail) and holds(sentence, tail))
            if found := next(exact, sentence if len(said) > 5 else ""):
                return found, sentence
    return "", ""


def _copies(question: str, quote: str, title: str, paraphrase: bool) -> bool:
    """Whether it copies a long run of the quote, or too many of its words, the title's aside."""
    named = set(words(title))
    asked, stated = ([word for word in words(t) if word not in named] for t in (question, quote))
    run = SequenceMatcher(None, asked, stated, autojunk=False).find_longest_match()
    own = _content(question) - _content(title)
    shared = len(own & _content(quote))
    lifted = 2 * shared > len(own) if paraphrase else shared == len(own) > 4
    return lifted or len(" ".join(asked[run.a : run.a + run.size])) > COPIED
