"""Where a person finds a sentence, in files whose pages or lines do not say so."""

from pathlib import PurePath

from agentkit.results.documents import DocumentInfo
from agentkit.results.facts import TYPE
from agentkit.sources.common.parsed import NONE, Kind, Parsed
from agentkit.sources.common.titles import heading_words
from agentkit.sources.formats import IMAGES

_SHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv")
_SLIDES = (".pptx", ".ppt", ".odp")
# A LangChain Document has no file, and its pages are those that its loader gave.
_PAGED = (".pdf", *IMAGES, None)
_LONGEST_HEADING = 60


def locator_at(info: DocumentInfo, parsed: Parsed, sentence: int) -> str | None:
    """Names the sheet and row, the slide or the section that holds a sentence.

    Args:
        info: The document's description, which gives the type of its file.
        parsed: The document.
        sentence: The sentence's index.

    Returns:
        Text such as "sheet “Repairs”, row 3", or None where the page or the line is the place.
    """
    _, _, _, heading, _, page, line, kind = parsed.sentences[sentence].item()
    suffix = _suffix(info)
    if suffix in _SLIDES and page:
        return f"slide {page}"
    if suffix not in _SHEETS and (line or (page and suffix in _PAGED)):
        return None
    heading = sentence if kind == Kind.HEADING else heading
    name = "" if heading == NONE else heading_words(parsed.text[_bounds(parsed, heading)])
    if suffix in _SHEETS:
        return ", ".join([f"sheet “{name}”"] * bool(name) + [f"row {line}"] * bool(line)) or None
    if name and (name != info.title or heading == sentence):
        return f"section “{name[:_LONGEST_HEADING]}{'…' * (len(name) > _LONGEST_HEADING)}”"
    return f"paragraph {parsed.outline.block_numbers[sentence] + 1}"


def page_locator(info: DocumentInfo, parsed: Parsed, page: int) -> str | None:
    """As `locator_at`, for the start of a page, counted from 1."""
    if _suffix(info) in _SLIDES:
        return f"slide {page}"
    first = int(parsed.sentences["page"].searchsorted(page))
    return locator_at(info, parsed, first) if first < len(parsed.sentences) else None


def _suffix(info: DocumentInfo) -> str | None:
    if info.path is not None:
        return PurePath(info.path).suffix.lower()
    return f".{info.facts[TYPE]}" if TYPE in info.facts else None


def _bounds(parsed: Parsed, sentence: int) -> slice:
    return slice(*parsed.sentences[sentence].item()[:2])
