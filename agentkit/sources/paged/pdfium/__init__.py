"""Every call into PDFium, which allows one thread at a time, closing included."""

from agentkit.sources.paged.pdfium.document import Document, Page

__all__ = ["Document", "Page"]
