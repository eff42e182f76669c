"""What people add to a finished PDF: filled fields, typed text, strikes and boxes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pypdfium2.raw as raw

from agentkit.sources.paged.forms import Field
from agentkit.sources.paged.layout import TICKS, Box
from agentkit.sources.paged.pdfium.calls import Frame, string

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
# Those that draw nothing over the text.
_INERT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_UNDERLINE)
_NO_COMMENT = (
    raw.FPDF_ANNOT_LINK,
    raw.FPDF_ANNOT_POPUP,
    raw.FPDF_ANNOT_WIDGET,
    raw.FPDF_ANNOT_FREETEXT,
)
ATTACHED = "attached file"


@dataclass(slots=True)
class Annotations:
    fields: list[Field] = field(default_factory=list)
    # How many hold a remark or a file, which is not read.
    unread: Counter[str] = field(default_factory=Counter)
    strikes: list[Box] = field(default_factory=list)
    # Where something is drawn that may hide the text.
    covers: list[Box] = field(default_factory=list)


def read_annotations(page: Any, frame: Frame) -> Annotations:
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
                found.unread[ATTACHED] += 1
            elif kind not in _NO_COMMENT and _contents(annotation):
                found.unread["comment"] += 1
            if kind not in _INERT and not raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN:
                _take(found, annotation, kind, page.formenv, frame)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
    return found


def _take(found: Annotations, annotation: Any, kind: int, form: Any, frame: Frame) -> None:
    area = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, area)
    corners = np.array([[area.left, area.bottom, area.right, area.top]])
    [box] = map(tuple, frame.boxes(corners).tolist())
    if kind == raw.FPDF_ANNOT_WIDGET:
        if form and (value := _value(form, annotation)):
            name = string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            name = name or string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
            found.fields.append(Field(name.rstrip(":") or "Field", value, box))
        return
    if kind == raw.FPDF_ANNOT_FREETEXT and (text := _contents(annotation)):
        found.fields.append(Field("", text, box))
    boxes = list(map(tuple, frame.boxes(np.array(_marked_lines(annotation) or corners)).tolist()))
    flat = kind in (raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_INK) and all(
        bottom - top < min(8, (right - left) / 3) for left, top, right, bottom in boxes
    )
    if flat:
        found.strikes += [(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2) for x0, y0, x1, y1 in boxes]
    if kind == raw.FPDF_ANNOT_STRIKEOUT:
        found.strikes += boxes
    else:
        found.covers += boxes


def _marked_lines(annotation: Any) -> list[list[float]]:
    lines, quad = [], raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        lines.append([min(xs), min(ys), max(xs), max(ys)])
    return lines


def _contents(annotation: Any) -> str:
    return string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")


def _value(form: Any, widget: Any) -> str:
    if raw.FPDFAnnot_GetFormFieldType(form, widget) in _TICKS:
        return TICKS[bool(raw.FPDFAnnot_IsChecked(form, widget))]
    # A list's value may be a code for the words that it shows.
    options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
    chosen = (at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at))
    labels = ", ".join(string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen)
    return labels or string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
