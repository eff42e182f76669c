"""A picture as a part of its document."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Picture:
    """A photograph, chart or figure. `index.picture_image(document, number)` gives its pixels.

    Attributes:
        number: Its place among the document's pictures, from 1.
        page: Its page or slide, or None in a document without pages.
        box: Its left, top, right and bottom as fractions of that page, where those are known.
        start, end: Where its alt text and the words that OCR read in it stand in the document's
            text. Without either, both are the offset at which it is placed.
        caption: The document's own caption, as in "Figure 2. Sales by region".
        alt_text: What its author wrote for those who cannot see it.
        digest: Identifies its bytes within the file. It is empty for a part of the file's own page.
        needs_ocr: Whether its words are still to be read.
    """

    number: int = 0
    page: int | None = None
    box: tuple[float, float, float, float] | None = None
    start: int = 0
    end: int = 0
    caption: str = ""
    alt_text: str = ""
    digest: str = ""
    needs_ocr: bool = False

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Picture":
        """Rebuild a picture from JSON.

        Args:
            record: What `dataclasses.asdict` made of it.

        Returns:
            The picture.
        """
        values: dict[str, Any] = {**record, "box": record["box"] and tuple(record["box"])}
        return cls(**values)
