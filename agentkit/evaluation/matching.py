"""Fuzzy matching against the corpus, of answers, quotes, document names and foreign chunks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any

from langchain_core.documents import Document
from rapidfuzz import fuzz

from agentkit.evaluation.labels import Region, page_of
from agentkit.results.hits import Evidence, Hit, Span
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.records import page_number

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"(?P<number>(?:(?<!\w)-)?(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)"
    rf"|[{UNSPACED}]|[^\W\d_{UNSPACED}]+"
)
_ARTICLES = ("a", "an", "the")
# A spreadsheet turns a typed "30 June 2027" into a date cell, and saves that in one of these forms.
_SAVED_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y"),
)
_WRITTEN_DATES = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y")
# Characters that word processors and spreadsheets swap for one another.
LOOKALIKES = ("'‘’", '"“”„', "-‐‑–—")
# The least similarity, in percent, at which text from another parser counts as the same.
SIMILARITY = 80
# How many lines of title or other context may have been put before a chunk.
PREFIX_LINES = 3
# Markdown's emphasis, code and link marks.
_MARKS = r"(?:[*_`\[]|\]\([^()\s]*\)){0,6}"
NAME_KEYS = ("document", "source", "file_path", "doc_id", "docid", "id", "_id")
UNKNOWN = "(unknown document)"


def holds(text: str, answer: str) -> bool:
    """Whether the answer occurs in the text as whole words.

    Case, punctuation, a leading article and the spelling of numbers (1,577 and 1577.00) are
    ignored.
    """
    if not (phrases := _phrases(answer)):
        return text == answer
    said = f" {' '.join(words(text))} "
    return any(phrase in said for phrase in phrases)


def is_yes_or_no(answer: str) -> bool:
    return words(answer) in (["yes"], ["no"])


def words(text: str) -> list[str]:
    """The text's words and numbers, normalised for comparison."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return [
        f"{Decimal(token[0].replace(',', '')).normalize():f}" if token["number"] else token[0]
        for token in _TOKEN.finditer(folded)
    ]


@lru_cache(maxsize=64)
def _phrases(answer: str) -> list[str]:
    """The normalised answer and, if it is a date, the usual ways to write that date."""
    spellings = [answer]
    for pattern in _SAVED_DATES:
        with suppress(ValueError):
            spellings += map(datetime.strptime(answer, pattern).strftime, _WRITTEN_DATES)
    phrases = filter(None, map(words, spellings))
    return [f" {' '.join(p[len(p) > 1 and p[0] in _ARTICLES :])} " for p in phrases]


def find_quote(quote: str, text: str, *, marks: str = "") -> list[tuple[int, int]]:
    """The offsets of each occurrence of the quote, ignoring spacing, case and quote marks.

    `marks` is a pattern for markup that may come between its characters.
    """
    words = [marks.join(map(_pattern, word)) for word in quote.split()]
    if not words:
        return []
    gap = rf"{marks}[\s|]+{marks}" if marks else r"\s+"
    return [match.span() for match in re.finditer(gap.join(words), text, re.IGNORECASE)]


def find_copied(quote: str, text: str) -> list[tuple[int, int]]:
    """As `find_quote`, but allowing for a quote that was copied from a rendered page.

    That loses Markdown's marks, may spell accents and ligatures otherwise, and may add quote marks.
    """
    bare = quote.strip().strip("".join(LOOKALIKES[:2]))
    forms = [quote, bare, *(unicodedata.normalize(form, bare) for form in ("NFC", "NFKC", "NFD"))]
    for form in dict.fromkeys([*forms, bare.replace("...", "…")]):
        if places := find_quote(form, text) or find_quote(form, text, marks=_MARKS):
            return places
    return []


def without_prefixes(chunk: str) -> list[str]:
    """The chunk, then the chunk without each of its first lines, which may be an added title."""
    lines = chunk.strip().replace("\r\n", "\n").split("\n", PREFIX_LINES)
    tails = ("\n".join(lines[first:]).strip() for first in range(len(lines)))
    return [tail for tail in tails if tail and 3 * len(tail) >= len(chunk.strip())]


def find_chunk(chunk: str, text: str, near: int = 0) -> tuple[int, int] | None:
    """The offsets of a chunk in the text: by exact match, then ignoring spaces, then fuzzily.

    Of several copies, the one closest to `near` is taken.
    """
    for tail in without_prefixes(chunk):
        places = [found.span() for found in re.finditer(re.escape(tail), text)]
        if places := places or find_quote(tail, text):
            return min(places, key=lambda place: abs(place[0] - near))
    match = fuzz.partial_ratio_alignment(chunk, text, score_cutoff=SIMILARITY)
    return (match.dest_start, match.dest_end) if match and chunk.strip() else None


def _pattern(character: str) -> str:
    return next((f"[{kin}]" for kin in LOOKALIKES if character in kin), re.escape(character))


class Names:
    """Document ids, looked up by what a person or a loader may call them."""

    def __init__(self, documents: Collection[str]) -> None:
        self._documents = documents

    def matches(self, name: str) -> list[str]:
        """The documents that a name may mean, whatever its case, slashes, folder or extension."""
        if name in self._documents:
            return [name]
        found = (self._spellings.get(tail) for tail in _tails(name))
        return next(filter(None, found), [])

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for document in self._documents:
            for tail in _tails(document):
                for spelling in {tail, tail.removesuffix(PurePosixPath(tail).suffix)}:
                    spellings[spelling].append(document)
        return spellings


def _tails(name: str) -> list[str]:
    """`a/b/c.txt`, `b/c.txt` and `c.txt`."""
    parts = unicodedata.normalize("NFC", name).strip().casefold().replace("\\", "/").split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def place_of(region: Region, document: Parsed) -> dict[str, Any]:
    """The fields of a `Span` for a region of the document."""
    text = document.text[region.start : region.end]
    return {**region._asdict(), "page": page_of(region, document), "line": None, "text": text}


class Placer:
    """Turns a LangChain retriever's Documents into hits, searching for offsets that they lack.

    A hit that cannot be located ends at 0, so it uses up the reading budget and covers no label.
    `tally` counts the results that are `placed`, `unplaced`, or of `unknown` source.
    """

    def __init__(self, documents: Mapping[str, Parsed]) -> None:
        self._documents = documents
        self._names = Names(documents)
        self._search = lru_cache(maxsize=1 << 16)(self._find)
        self._holders = lru_cache(maxsize=1 << 16)(self._find_holders)
        self.tally: Counter[str] = Counter()

    def place(self, result: Document) -> Hit:
        """The result with its document, offsets and page, and any passage and evidence likewise."""
        metadata = result.metadata
        own = self._place(result.page_content, {"id": result.id, **metadata})
        known = "placed" if own["end"] else "unplaced"
        self.tally["unknown" if own["document"] == UNKNOWN else known] += 1

        def parts(spans: object) -> list[dict[str, Any]]:
            return [
                self._place(str(span.get("text", "")), {"document": own["document"], **span})
                for span in (spans if isinstance(spans, list | tuple) else [spans])
                if isinstance(span, Mapping)
            ]

        return Hit(
            **own,
            title="",
            score=0,
            weak=metadata.get("weak") is True,
            passage=Span(**(parts(metadata.get("passage")) or [own])[0]),
            evidence=tuple(Evidence(**p, role="context") for p in parts(metadata.get("evidence"))),
        )

    def _place(self, content: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        nowhere = {"start": -len(content), "end": 0, "line": None, "text": content}
        document = self._owner(content, metadata)
        if document is None:
            return nowhere | {"document": UNKNOWN, "page": None}
        parsed = self._documents[document]
        # Our own metadata counts pages from 1, and LangChain's loaders from 0.
        page = metadata.get("page") if "document" in metadata else page_number(metadata)
        page = page if isinstance(page, int) and 0 < page <= len(parsed.pages) else None
        start, end = metadata.get("start", metadata.get("start_index")), metadata.get("end")
        start = start if isinstance(start, int) and start >= 0 else None
        span: tuple[int, int] | None = None
        if start is not None:
            end = end if isinstance(end, int) else start + len(content)
            stated, shown = parsed.text[start:end], content + str(metadata.get("text", ""))
            if stated and (stated in shown or not shown):
                span = (start, start + len(stated))
        span = span or self._search(content, document, page, start or 0)
        if span is None:
            return nowhere | {"document": document, "page": page}
        return place_of(Region(document, *span), parsed)

    def _owner(self, content: str, metadata: Mapping[str, Any]) -> str | None:
        """The document that the metadata names or, failing that, the only one with this text."""
        for key in NAME_KEYS:
            if metadata.get(key) is not None:
                matches = self._names.matches(str(metadata[key]))
                if len(matches) == 1:
                    return matches[0]
        holders = self._holders(content)
        return holders[0] if len(holders) == 1 else None

    def _find_holders(self, content: str) -> list[str]:
        for tail in without_prefixes(content):
            if holders := [id_ for id_, parsed in self._documents.items() if tail in parsed.text]:
                return holders
        return []

    def _find(
        self, content: str, document: str, page: int | None, near: int
    ) -> tuple[int, int] | None:
        parsed = self._documents[document]
        if page:
            start, end = parsed.pages[page - 1]
            if span := find_chunk(content, parsed.text[start:end], near):
                return start + span[0], start + span[1]
        return find_chunk(content, parsed.text, near)
