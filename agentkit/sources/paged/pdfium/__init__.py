"""Every call into PDFium, which allows one thread at a time, closing included."""

from agentkit.sources.paged.pdfium.document import Document, PdfPage

__all__ = ["Document", "PdfPage"]
