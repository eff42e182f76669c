"""The DrawingML that Word, PowerPoint and Excel share: text, SmartArt diagrams and charts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from lxml import etree

from agentkit.sources.common.builder import RAISED, Builder
from agentkit.sources.common.equations import linear
from agentkit.sources.common.packages import Element
from agentkit.sources.common.symbols import from_symbol_font, is_symbol_font
from agentkit.sources.common.unseen import HIDDEN, STRUCK
from agentkit.sources.office.number_formats import show_number
from agentkit.sources.office.parts import qn

# A series' categories or values, by their places in it.
Points = dict[int, str]
# Gives the cells that a formula such as "Sales!$B$2:$B$5" names.
CellReader = Callable[[str], list[str]]

_A = qn("a:")
_EQUATION = "{http://schemas.microsoft.com/office/drawing/2010/main}m"
# With more categories than this, a chart's table has a row for each category.
_WIDEST_CHART = 12
# A longer chart in a workbook would only repeat its sheet.
_LONGEST_SHEET_CHART = 100


def choose_newest(root: Element) -> None:
    """Where a shape comes with a picture of itself for old programs, keeps the shape."""
    for alternatives in list(root.iter(qn("mc:AlternateContent"))):
        if len(alternatives) and (parent := alternatives.getparent()) is not None:
            at = parent.index(alternatives)
            parent[at : at + 1] = list(alternatives[0])


def drop_hidden_shapes(root: Element, left_out: Counter[str]) -> None:
    """Takes out the shapes that are set not to show, and counts those that hold text."""
    for shape in root.xpath(".//*[*/*[local-name() = 'cNvPr'][@hidden = '1' or @hidden = 'true']]"):
        left_out[HIDDEN] += any(paragraphs(shape))
        shape.getparent().remove(shape)


def apply_run_formats(root: Element, left_out: Counter[str]) -> None:
    """Empties struck-out runs, spells out symbols and equations, and marks each superscript."""
    for equation in list(root.iter(_EQUATION)):
        run = equation.makeelement(f"{_A}r")
        etree.SubElement(run, f"{_A}t").text = linear(equation)
        next(equation.iterancestors()).replace(equation, run)
    for paragraph in root.iter(f"{_A}p"):
        was_struck = was_raised = False
        for run in paragraph.iterchildren(f"{_A}r"):
            text, settings = run.find(f"{_A}t"), run.find(f"{_A}rPr")
            if text is None or settings is None:
                was_struck = was_raised = False
                continue
            struck = settings.get("strike", "noStrike") != "noStrike"
            raised = float(settings.get("baseline", "0").rstrip("%")) > 0
            if struck:
                left_out[STRUCK] += not was_struck
                text.text = ""
            elif text.text:
                fonts = {font.tag: font.get("typeface", "") for font in settings}
                shown = from_symbol_font(text.text, fonts.get(f"{_A}latin", ""))
                # The symbol font serves only for characters of the private use area.
                if is_symbol_font(symbols := fonts.get(f"{_A}sym", "")):
                    shown = "".join(
                        from_symbol_font(letter, symbols) if letter >= "\uf000" else letter
                        for letter in shown
                    )
                text.text = RAISED * (raised and not was_raised) + shown
            was_struck, was_raised = struck, raised


def paragraphs(element: Element) -> list[str]:
    """The text of each paragraph within an element."""
    return [
        "".join(
            piece.text or " " * (piece.tag == f"{_A}br")
            for piece in paragraph.iter(f"{_A}t", f"{_A}br")
        )
        for paragraph in element.iter(f"{_A}p")
    ]


def write_graphic(builder: Builder, root: Element, cells: CellReader | None = None) -> None:
    """Writes a diagram as a nested list, or a chart as its title and a table.

    Args:
        builder: The document that is being written.
        root: The root of the diagram's data part, or of the chart's part.
        cells: In a workbook, where to find the figures of a chart that was saved without them.
    """
    apply_run_formats(root, builder.left_out)
    if etree.QName(root).localname == "dataModel":
        _write_diagram(builder, root)
    else:
        _write_chart(builder, root, cells)


def _write_diagram(builder: Builder, root: Element) -> None:
    texts = {point.get("modelId"): " ".join(paragraphs(point)) for point in root.iter("{*}pt")}
    links = [link for link in root.iter("{*}cxn") if link.get("type", "parOf") == "parOf"]
    children: dict[str | None, list[str | None]] = defaultdict(list)
    for link in sorted(links, key=lambda link: int(link.get("srcOrd", 0))):
        # A link's arrows may have words too.
        children[link.get("srcId")] += map(link.get, ("parTransId", "destId", "sibTransId"))
    below = {child for each in children.values() for child in each}
    waiting = [(name, 0) for name in sorted(texts, key=below.__contains__)][::-1]
    while waiting:
        name, depth = waiting.pop()
        if (text := texts.pop(name, None)) is not None:
            builder.item(text, depth)
            waiting += [(child, depth + bool(text.strip())) for child in reversed(children[name])]


def _write_chart(builder: Builder, root: Element, cells: CellReader | None) -> None:
    def words(title: Element | None) -> str:
        """A title, whether it is typed in or taken from a cell."""
        found = [] if title is None else [*paragraphs(title), *_points(title, cells).values()]
        return " ".join(dict.fromkeys(found)).strip()  # Newer kinds of chart hold it twice.

    # Extensions hold the series that are filtered out of the chart.
    etree.strip_elements(root, "{*}extLst")
    # The horizontal axis comes first, also where both are of values.
    axes = [*root.iter("{*}catAx", "{*}dateAx"), *root.iter("{*}valAx", "{*}axis")]
    corner, *measures = [words(axis.find("{*}title")) for axis in axes] or [""]
    title, measure = words(root.find("{*}chart/{*}title")), ", ".join(filter(None, measures))
    builder.paragraph(f"{title} ({measure})" if title and measure else title or measure)
    # Series that share their categories share a table.
    tables: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for name, categories, values in _series(root, cells):
        places = sorted(categories.keys() | values.keys())
        if values and not (cells and len(places) > _LONGEST_SHEET_CHART):
            header = corner, *(categories.get(at, str(at + 1)) for at in places)
            tables[header].append([name, *(values.get(at, "") for at in places)])
    for header, rows in tables.items():
        grid = [header, *rows]
        is_wide = len(header) - 1 > _WIDEST_CHART
        builder.table(list(zip(*grid, strict=True)) if is_wide else grid, header=1)
    for label in root.iterfind(".//{*}dLbl/{*}tx"):
        if next(label.iter(f"{_A}fld"), None) is None:  # A field only repeats the table.
            builder.paragraph(words(label))


def _series(root: Element, cells: CellReader | None) -> Iterator[tuple[str, Points, Points]]:
    """Each series' name, categories and values. Waterfalls and the like keep theirs apart."""
    data = {each.get("id"): each for each in root.iterfind("{*}chartData/{*}data")}
    for number, series in enumerate(root.iter("{*}ser", "{*}series"), 1):
        link = series.find("{*}dataId")
        holder = series if link is None else data.get(link.get("val"), series)
        names, categories, values, sizes = (
            _points(next(owner.iterchildren(*(f"{{*}}{tag}" for tag in tags)), None), cells)
            for owner, *tags in (
                (series, "tx"),
                (holder, "cat", "xVal", "strDim"),
                (holder, "val", "yVal", "numDim"),
                (holder, "bubbleSize"),
            )
        )
        name = " ".join(names.values()) or f"Series {number}"
        yield name, categories, values
        yield f"{name}, size", categories, sizes


def _points(holder: Element | None, cells: CellReader | None) -> Points:
    if holder is None:
        return {}
    points: Points = {}
    # The innermost level of categories comes first, and an outer name stands only where it begins.
    for level in holder.findall(".//{*}lvl") or [holder]:
        pattern = level.findtext(".//{*}formatCode") or level.get("formatCode")
        is_numeric = pattern is not None or level.find(".//{*}numCache") is not None
        own = {
            int(one.get("idx", 0)): "".join(one.itertext()).strip() for one in level.iter("{*}pt")
        }
        for at in own if is_numeric else ():
            with suppress(ValueError):  # Such as "#N/A".
                own[at] = show_number(float(own[at]), pattern or "General")
        outer = ""
        points = {
            at: f"{(outer := own.get(at, outer))} {text}" for at, text in points.items()
        } or own
    if not points and (typed := holder.findtext(".//{*}v")):
        return {0: typed}
    if not points and cells and (formula := holder.findtext(".//{*}f")):
        return {at: text for at, text in enumerate(cells(formula)) if text}
    return points
