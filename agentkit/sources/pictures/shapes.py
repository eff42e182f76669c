"""Groups the shapes on a page into drawings."""

import numpy as np

from agentkit.sources.paged.layout import Box, Drawing

# In points: shapes this near are one drawing, and a larger area is the page's background.
_GAP, _BACKGROUND_AREA = 20, 250_000
_MAX_GROUPS = 200

# Some boxes, after their bounds.
Group = tuple[Box, list[Box]]


def clusters(boxes: list[Box], gap: float, seeds: list[Box] | None = None) -> list[Group]:
    """The groups of boxes within `gap` of one another that hold one of the `seeds`, or all."""
    edges, groups = np.array(boxes), list[Group]()
    taken: set[Box] = set()
    for box in boxes if seeds is None else seeds:
        if box in taken or len(groups) >= _MAX_GROUPS:
            continue
        while True:
            reach = np.add(box, (-gap, -gap, gap, gap))
            near = ((edges[:, 2:] >= reach[:2]) & (edges[:, :2] <= reach[2:])).all(axis=1)
            grown = (*edges[near, :2].min(axis=0).tolist(), *edges[near, 2:].max(axis=0).tolist())
            if grown == box:
                break
            box = grown
        members = [boxes[at] for at in np.flatnonzero(near).tolist()]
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
    runs: dict[tuple[float, ...], list[tuple[float, Box]]] = {}
    left, top, right, bottom = np.array(fills).T
    measures = np.rint([left, bottom, right - left, bottom - top]).T.tolist()
    for fill, (left, bottom, width, height) in zip(fills, measures, strict=True):
        runs.setdefault((0, left, height), []).append((width, fill))
        runs.setdefault((1, bottom, width), []).append((height, fill))
    found = []
    for run in (run for run in runs.values() if len(run) > 2):
        lengths = {length for length, _ in run}
        if len(lengths) > max(2, len(run) / 2) and max(lengths) - min(lengths) > _GAP:
            found += [fill for _, fill in run]
    return found


def bounds(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def distance(one: Box, other: Box) -> float:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3], 0)
