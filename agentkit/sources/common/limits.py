"""The largest inputs that are read. The error for anything larger names the limit."""

from agentkit.errors import SourceError

MEGABYTE = 1_000_000

MAX_FILE_BYTES = 2_000 * MEGABYTE
# For formats that are held in memory whole: text, Markdown, HTML, CSV, and one JSONL row.
MAX_TEXT_BYTES = 200 * MEGABYTE
# Offsets are stored in 32 bits, so this must stay below 2**31.
MAX_CHARACTERS = 200_000_000
# What the XML parts of an Office file may unpack to.
MAX_UNPACKED_BYTES = 500 * MEGABYTE
MAX_PAGES = 20_000
MAX_IMAGE_PIXELS = 150_000_000
MAX_PICTURES = 5_000
MAX_NESTING = 250

# Not refusals: longer sentences are cut, and larger pages are drawn smaller.
MAX_SENTENCE = 600
MAX_ROW = 2_000
MAX_PAGE_PIXELS = 2_000_000

TOO_MUCH_TEXT = f"it is over the limit of {MAX_TEXT_BYTES // MEGABYTE} MB for text"


def check_page_count(count: int) -> None:
    if count > MAX_PAGES:
        raise SourceError(f"it is over the limit of {MAX_PAGES:,} pages")


def check_page(number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise SourceError(f"it has no page {number}; its pages are 1 to {count}")


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise SourceError(f"it holds more than the limit of {MAX_CHARACTERS:,} characters")
