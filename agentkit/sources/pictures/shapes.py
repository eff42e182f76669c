"""Groups the shapes on a page into drawings."""

from agentkit.sources.paged.layout import Box, Drawing

# In points: shapes this near are one drawing, and a larger area is the page's background.
_GAP, _BACKGROUND_AREA = 20, 250_000
_MAX_SHAPES = 3_000


def clusters(boxes: list[Box], gap: float) -> list[tuple[Box, list[Box]]]:
    """The groups of boxes that lie within `gap` of one another, each with its bounds."""
    groups: list[tuple[Box, list[Box]]] = []
    for box in sorted(boxes[:_MAX_SHAPES], key=area, reverse=True):
        members = [box]
        while near := [group for group in groups if distance(group[0], box) <= gap]:
            groups = [group for group in groups if distance(group[0], box) > gap]
            box = bounds([box, *(outline for outline, _ in near)])
            for _, others in near:
                others += members
                members = others
        groups.append((box, members))
    return groups


def drawn_figures(drawing: Drawing) -> list[tuple[Box, list[Box]]]:
    """The groups of shapes that hold curves or bars, as the ruling of a table does not."""
    curves, fills = {each for each in drawing.curves if area(each) > _GAP**2}, set(drawing.fills)
    if not (curves or _has_bars(fills)):
        return []
    shapes = [*drawing.curves, *drawing.fills, *drawing.rules]
    return [
        (outline, members)
        for outline, members in clusters([s for s in shapes if area(s) < _BACKGROUND_AREA], _GAP)
        if (len(members) > 2 and not curves.isdisjoint(members))
        or _has_bars(fills.intersection(members))
    ]


def _has_bars(fills: set[Box]) -> bool:
    """Whether three rectangles of one thickness and different lengths rise from one line."""
    lengths: dict[tuple[int, ...], set[int]] = {}
    for left, top, right, bottom in fills:
        width, height = round(right - left), round(bottom - top)
        lengths.setdefault((0, round(left), height), set()).add(width)
        lengths.setdefault((1, round(bottom), width), set()).add(height)
    return any(len(found) > 2 and max(found) - min(found) > _GAP for found in lengths.values())


def bounds(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def distance(one: Box, other: Box) -> float:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3], 0)
