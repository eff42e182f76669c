"""Plain text, Markdown and the other formats that people type."""
