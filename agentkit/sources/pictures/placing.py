"""Decides which of the pictures that a reader met matter, and writes their words into the text."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from agentkit.errors import SourceError
from agentkit.results.pictures import Picture
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.limits import MAX_PICTURES, MAX_SENTENCE, check_length
from agentkit.sources.common.parsed import NONE, Kind, Parsed
from agentkit.sources.common.unseen import pictures_left_out
from agentkit.sources.paged.layout import Line

PDF_OPENING, WORD_OPENING = b"%PDF", b"PK\x03\x04"
CAPTION = re.compile(
    r"(?:fig(?:ure|ura|uur)?|abb(?:ildung)?|chart|graph|diagram|photo(?:graph)?|picture|image|map"
    r"|plate|illustration|exhibit|рис(?:унок)?|图|図)\.? ?(?:[A-Z]?-?\d|[IVX]+\b)",
    re.IGNORECASE,
)
# Office writes a file's name, or a model's guess, where the author has written no alt text.
_NOT_THE_AUTHORS = re.compile(
    r"automatically generated|AI-generated content|generated with (?:very )?high confidence"
    r"|automatisch generiert|générée automatiquement|generada automáticamente"
    r"|\.(?:png|jpe?g|gif|bmp|tiff?|webp)\b|^(?:picture|image|graphic)? ?\d*$",
    re.IGNORECASE,
)
# A picture that is shown this often is a logo or a background.
_REPEATS = 3
# An icon's short side and its area are under these, in points.
_ICON_SIDE, _ICON_AREA = 45, 90 * 90
# A picture under this much typed text is a background, and a scan with this much is a page of text.
BACKGROUND_CHARACTERS, _PAGE_CHARACTERS = 200, 700


def is_icon(width: float, height: float) -> bool:
    """Whether a picture of this size in points is too small, or too thin, to show much."""
    return min(width, height) < _ICON_SIDE or width * height < _ICON_AREA


def is_text_scan(lines: list[Line]) -> bool:
    """Whether OCR read so much on a page that it is text, and no picture."""
    return sum(len(line.text) for line in lines) > _PAGE_CHARACTERS


def authors_alt_text(text: str) -> str:
    """Alt text on one line, or nothing if a program wrote it."""
    text = " ".join(text.split())[:MAX_SENTENCE]
    return "" if _NOT_THE_AUTHORS.search(text) else text


def alt_line(text: str) -> str:
    """Alt text as it stands in a document's text."""
    return f"Picture: {text}"


def place_pictures(parsed: Parsed) -> Parsed:
    """Drop icons and logos, and give the other pictures their numbers, captions and alt text.

    Args:
        parsed: A document as its reader gave it.

    Returns:
        The document, with notes on the pictures that cannot be read.
    """
    if not parsed.pictures:
        return parsed
    from agentkit.sources.common.bitmaps import stored_size

    counts, faults = Counter(each.digest for each in parsed.pictures), Counter[str]()
    repeats = 2 if len(parsed.pages) == 2 else _REPEATS
    kept: list[Picture] = []
    for picture in parsed.pictures:
        embedded = parsed.embedded.get(picture.digest)
        # A part of a PDF has its caption already, and a flowchart has no size until it is drawn.
        data = embedded.data if embedded and not embedded.data.startswith(PDF_OPENING) else b""
        try:
            size = stored_size(data) if data and not data.startswith(WORD_OPENING) else None
        except SourceError as error:
            faults[str(error)] += 1
            continue
        if (picture.digest and counts[picture.digest] >= repeats) or (size and is_icon(*size)):
            continue
        if len(kept) == MAX_PICTURES:
            faults[f"it is past the limit of {MAX_PICTURES:,} pictures"] += 1
            continue
        kept.append(
            replace(
                picture,
                number=len(kept) + 1,
                caption=picture.caption or (_caption(parsed, picture) if data else ""),
                alt_text=authors_alt_text(picture.alt_text),
                digest=picture.digest if embedded else "",
            )
        )
    notes = [note for reason, count in faults.items() for note in pictures_left_out(count, reason)]
    parsed = replace(parsed, pictures=tuple(kept), notes=(*parsed.notes, *notes))
    return with_words(parsed, {p.number: _alt_part(p.alt_text) for p in kept if p.alt_text})


def _caption(parsed: Parsed, picture: Picture) -> str:
    """The line below the picture, or else the one above, if it opens as captions do."""
    first, last = parsed.pages[picture.page - 1] if picture.page else (0, len(parsed.text))
    below = parsed.text[picture.end : min(picture.end + MAX_SENTENCE, last)].lstrip()
    above = parsed.text[max(picture.start - MAX_SENTENCE, first) : picture.start].rstrip()
    return next(filter(CAPTION.match, (below.partition("\n")[0], above.rpartition("\n")[2])), "")


def _alt_part(text: str) -> Parsed:
    builder = Builder()
    builder.paragraph(alt_line(text))
    return builder.finish(infer=False)


def with_words(parsed: Parsed, words: Mapping[int, Parsed]) -> Parsed:
    """Write text at the end of some pictures, and move all that follows.

    Args:
        parsed: A document whose pictures are in the order of its text.
        words: The text for each picture's number.

    Returns:
        The longer document. Each picture's offsets take in its new text.
    """
    if not words:
        return parsed
    text, old = parsed.text, parsed.sentences
    pieces, tables, pictures = [], [], []
    page_growth = np.zeros(len(parsed.pages) + 1, np.int64)
    # For each old sentence, the characters and the sentences that are written just before it.
    before = np.zeros((len(old) + 1, 2), np.int64)
    copied = grown = rows = 0
    for picture in parsed.pictures:
        at, start, end = picture.end, picture.start + grown, picture.end + grown
        if part := words.get(picture.number):
            opens_line = not at or text[at - 1] == "\n"
            pieces += [text[copied:at], f"{part.text}\n" if opens_line else f"\n{part.text}"]
            offset, row = end + (not opens_line), int(old["start"].searchsorted(at))
            start, end = offset if start == end else start, offset + len(part.text)
            new = part.sentences.copy()
            new["start"] += offset
            new["end"] += offset
            new["lead"][new["lead"] != NONE] += row + rows
            new["block"] = -1 - rows - new["block"]
            new["page"], new["line"] = picture.page or 0, 0
            new["kind"][new["kind"] == Kind.HEADING] = Kind.PROSE
            under_heading = row and old["kind"][row - 1] == Kind.HEADING
            new["heading"] = row - 1 if under_heading else old["heading"][row - 1] if row else NONE
            tables.append((row, new))
            before[row] += len(part.text) + 1, len(new)
            page_growth[picture.page or 0] += len(part.text) + 1
            copied, grown, rows = at, grown + len(part.text) + 1, rows + len(new)
        pictures.append(replace(picture, start=start, end=end))
    check_length(len(text) + grown)
    characters, sentences = before.cumsum(axis=0)[:-1].T
    # The last entry is for NONE, which stays as it is.
    new_index = np.append(np.arange(len(old)) + sentences, NONE)
    moved = old.copy()
    moved["start"] += characters
    moved["end"] += characters
    moved["lead"] = new_index[moved["lead"]]
    places = [row for row, new in tables for _ in range(len(new))]
    merged = np.insert(moved, places, np.concatenate([new for _, new in tables]))
    merged["heading"] = new_index[merged["heading"]]
    merged["block"] = (np.diff(merged["block"], prepend=merged["block"][:1]) != 0).cumsum()
    shifts = page_growth.cumsum().tolist()
    return replace(
        parsed,
        text="".join([*pieces, text[copied:]]),
        sentences=merged,
        pages=tuple((a + shifts[n], b + shifts[n + 1]) for n, (a, b) in enumerate(parsed.pages)),
        pictures=tuple(pictures),
    )
