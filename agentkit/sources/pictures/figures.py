"""The pictures on a page of a PDF: its images, and the figures that it draws as shapes."""

from dataclasses import replace

from xxhash import xxh3_64_hexdigest

from agentkit.results.pictures import Picture
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.paged.layout import Box, Line
from agentkit.sources.paged.ocr import Scan
from agentkit.sources.paged.pdfium import PdfPage
from agentkit.sources.pictures.placing import BACKGROUND_CHARACTERS, CAPTION, is_icon, is_text_scan
from agentkit.sources.pictures.shapes import area, bounds, clusters, distance

# In points: how far from a figure its labels and its caption stand.
_LABEL_GAP, _CAPTION_GAP = 16, 45
_LONGEST_LABEL = 40
# The share of a figure that its labels may cover. Prose, on a panel or in a frame, covers more.
_SPARSE = 0.2
# A figure with this much text of its own needs no OCR.
_LABELLED = 20
# The height of capitals above the baseline, in ems.
_CAP_HEIGHT = 0.7
# Shares of the page's area: the least for a figure, and the least for a scan of the whole page.
_MIN_AREA, _FULL_PAGE_AREA = 0.005, 0.5

# A picture, the line that opens its caption (which grows when paragraphs are joined), and whether
# OCR read its page.
Figure = tuple[Picture, Line | None, bool]


def find_figures(page: PdfPage, scan: Scan | None, number: int) -> list[Figure]:
    """Find a page's pictures, less its icons and backgrounds.

    Args:
        page: The page, whose lines have not yet been joined.
        scan: What OCR read on it, if that stands in for its text.
        number: The page's number.

    Returns:
        The pictures from the top down. Equal ones have the same digest.
    """
    # An image is often stored as strips or tiles.
    found = [
        (box, [page.images[member] for member in members])
        for box, members in clusters(list(page.images), 0.5)
        if not is_icon(box[2] - box[0], box[3] - box[1])
    ]
    drawn = [
        (box, shapes)
        for box, shapes in page.figures
        if not is_icon(box[2] - box[0], box[3] - box[1])
    ]
    if not (found or drawn):
        return []
    lines = [(_box(line), line) for line in page.lines if line.is_placed]

    def characters(box: Box) -> int:
        return sum(len(line.text) for place, line in lines if distance(place, box) == 0)

    kept = {box: marks for box, marks in found if characters(box) < BACKGROUND_CHARACTERS}
    for box, shapes in drawn:
        covered = sum(area(place) for place, _ in lines if distance(place, box) == 0) / _CAP_HEIGHT
        if covered < _SPARSE * area(box):
            labels = [
                place
                for place, line in lines
                if len(line.text) < _LONGEST_LABEL and distance(place, box) < _LABEL_GAP
            ]
            kept[bounds([box, *labels])] = [*map(str, shapes)]
    captions = [(place, line) for place, line in lines if CAPTION.match(line.text)]
    figures = []
    for box, members in sorted(clusters([*kept], 0), key=lambda one: (one[0][1], one[0][0])):
        shown = page.shown(box)
        if area(shown) < _MIN_AREA or (
            scan and area(shown) > _FULL_PAGE_AREA and is_text_scan(scan.lines)
        ):
            continue
        near = [pair for pair in captions if distance(pair[0], box) < _CAPTION_GAP]
        _, caption = min(near, key=lambda pair: distance(pair[0], box), default=(box, None))
        picture = Picture(
            page=number,
            box=shown,
            digest=xxh3_64_hexdigest(str([kept[member] for member in members]).encode()),
            needs_ocr=scan is None and characters(box) < _LABELLED,
        )
        figures.append((picture, caption, scan is not None))
    return figures


def with_figures(parsed: Parsed, figures: list[Figure]) -> Parsed:
    """Place each figure at the end of its page. On a scanned page, the text is the picture's."""
    pictures = []
    for picture, caption, scanned in figures:
        start, end = parsed.pages[(picture.page or 1) - 1]
        text = caption.text.replace("\xad", "") if caption else ""
        start = start if scanned else end
        pictures.append(replace(picture, start=start, end=end, caption=text))
    return replace(parsed, pictures=tuple(pictures))


def _box(line: Line) -> Box:
    return line.left, line.baseline - _CAP_HEIGHT * line.size, line.right, line.baseline
