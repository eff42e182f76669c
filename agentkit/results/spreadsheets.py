"""Rows as a file that a spreadsheet opens."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence

# A spreadsheet would take a CSV cell that starts so for a formula, number or date, but for a "'".
NOT_TEXT = r"(?=[\W\d])"


def table_bytes(rows: Sequence[Mapping[str, str]], suffix: str) -> bytes:
    """An .xlsx, .csv or .jsonl file, whose cells a spreadsheet keeps as text."""
    if suffix == ".jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    cells = [list(rows[0]), *(row.values() for row in rows)]
    if suffix == ".csv":
        guarded = ([re.sub(f"^{NOT_TEXT}", "'", cell) for cell in row] for row in cells)
        csv.writer(text := io.StringIO()).writerows(guarded)
        return text.getvalue().encode("utf-8-sig")
    import openpyxl
    from openpyxl.styles import Alignment

    sheet = (book := openpyxl.Workbook()).worksheets[0]
    for number, row in enumerate(cells, 1):
        for column, value in enumerate(row, 1):
            cell = sheet.cell(number, column, re.sub(r"[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", value))
            cell.data_type, cell.number_format = "s", "@"
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = 40
    sheet.freeze_panes = "B2"
    book.save(file := io.BytesIO())
    return file.getvalue()
