"""Groups the shapes on a page into drawings."""

import numpy as np

from agentkit.sources.paged.layout import Box, Drawing

# In points: shapes this near are one drawing, and a larger area is the page's background.
_GAP, _BACKGROUND_AREA = 20, 250_000
_MAX_GROUPS = 200
_OUTWARDS = np.array([[-1], [-1], [1], [1]])

# Some boxes, after their bounds.
Group = tuple[Box, list[Box]]


def clusters(boxes: list[Box], gap: float, seeds: list[Box] | None = None) -> list[Group]:
    """The groups of boxes within `gap` of one another that hold one of the `seeds`, or all."""
    # A row for each side, signed so that greater is further out.
    edges, groups = np.array(boxes).reshape(-1, 4).T.copy() * _OUTWARDS, list[Group]()
    taken: set[Box] = set()
    for box in boxes if seeds is None else seeds:
        if box in taken or len(groups) >= _MAX_GROUPS:
            continue
        while True:
            reach = [[-box[2] - gap], [-box[3] - gap], [box[0] - gap], [box[1] - gap]]
            [near] = (edges >= reach).all(axis=0).nonzero()
            left, top, right, bottom = edges.take(near, axis=1).max(axis=1).tolist()
            if (grown := (-left, -top, right, bottom)) == box:
                break
            box = grown
        members = [boxes[at] for at in near.tolist()]
        groups = [group for group in groups if distance(group[0], box) > 0] + [(box, members)]
        taken.update(members)
    return groups


def drawn_figures(drawing: Drawing) -> list[Group]:
    """The groups of shapes around curves or bars, which the ruling of a table lacks."""
    curves = [each for each in drawing.curves if _GAP**2 < area(each) < _BACKGROUND_AREA]
    if not (seeds := [*curves, *_bars(drawing.fills)]):
        return []
    shapes = [*drawing.curves, *drawing.fills, *drawing.rules]
    shapes = [*seeds, *(each for each in shapes if area(each) < _BACKGROUND_AREA)]
    return [group for group in clusters(shapes, _GAP, seeds) if len(set(group[1])) > 2]


def _bars(fills: list[Box]) -> list[Box]:
    """Rectangles of one thickness that rise from one line. Shaded cells repeat their lengths."""
    if len(fills) < 3:
        return []
    left, top, right, bottom = np.array(fills).T
    left, bottom, width, height = np.rint([left, bottom, right - left, bottom - top])
    found = []
    for base, thickness, length in ((left, height, width), (bottom, width, height)):
        order = np.lexsort((length, thickness, base))
        lengths = length[order]
        opens = np.append(True, (np.diff(base[order]) != 0) | (np.diff(thickness[order]) != 0))
        starts = np.flatnonzero(opens)
        counts = np.diff(starts, append=len(fills))
        distinct = np.add.reduceat(opens | np.append(True, np.diff(lengths) != 0), starts)
        spread = lengths[starts + counts - 1] - lengths[starts]
        are_bars = (distinct > np.maximum(2, counts / 2)) & (spread > _GAP)
        found += order[are_bars.repeat(counts)].tolist()
    return [fills[at] for at in sorted(found)]


def bounds(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def distance(one: Box, other: Box) -> float:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3], 0)
