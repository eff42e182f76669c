"""A file to text, structure, sentences and pages, with offsets."""

from agentkit.sources.common.files import file_hash
from agentkit.sources.common.limits import MAX_PAGE_PIXELS
from agentkit.sources.common.parsed import Kind, Parsed
from agentkit.sources.corpora import read_many
from agentkit.sources.folders import Walk, walk
from agentkit.sources.formats import is_corpus, is_supported, read_file
from agentkit.sources.paged.layout import Box
from agentkit.sources.records import Record, Rejected, read_documents
from agentkit.sources.rendering import has_page_images, render_pages, span_boxes
from agentkit.sources.text.plain import parse_text, split_into_pages

# Raised whenever the same file would give other text or sentences, so that indexes read it again.
VERSION = 3

__all__ = [
    "MAX_PAGE_PIXELS",
    "VERSION",
    "Box",
    "Kind",
    "Parsed",
    "Record",
    "Rejected",
    "Walk",
    "file_hash",
    "has_page_images",
    "is_corpus",
    "is_supported",
    "parse_text",
    "read_documents",
    "read_file",
    "read_many",
    "render_pages",
    "span_boxes",
    "split_into_pages",
    "walk",
]
