"""PDFs and scans, whose text is known by its position on a page."""
