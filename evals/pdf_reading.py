"""How well and how fast PDF tables and scans are read.

    python evals/pdf_reading.py tables FOLDER
    python evals/pdf_reading.py ocr FILE.pdf:PAGE...

FOLDER holds `corpus/`, `cells.jsonl` (`document`, `page`, `value`, its `row` label and its
`columns` from the outermost) and `no-tables.jsonl` (`document`, `page`). For OCR, a page that has a
text layer is turned into a worn scan, and its text is the truth. Times are CPU time on one thread.
The tables are saved in evals/results.
"""

import argparse
import json
import os
import re
import tempfile
import time
import unicodedata
from collections import Counter
from itertools import groupby
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
HEADER_ROWS, RUNS = 6, 2
DPI, SKEW, BLUR, NOISE = 200, 0.7, 0.6, 5
PLAIN = str.maketrans("‐‑‒–—−‘’“”", "------''\"\"", "*_`~^\\$€£¥")
WORD = re.compile(r"[\u4e00-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u4e00-\u9fff]+")


def read_timed(file: Path) -> dict:
    """A file's pages, and the least time of several readings."""
    from agentkit.sources import read_file

    times = []
    for _ in range(RUNS):
        began = time.process_time()
        parsed = read_file(file)
        times.append(time.process_time() - began)
    return {"seconds": min(times), "pages": [parsed.text[start:end] for start, end in parsed.pages]}


def letters(text: str) -> str:
    text = re.sub(r"(?:\s*\.){2,}", "", unicodedata.normalize("NFKC", text))
    return "".join(text.casefold().translate(PLAIN).split())


def tables(text: str) -> list[list[list[str]]]:
    from agentkit.sources.common.cells import split_row

    runs = groupby(text.split("\n"), lambda line: line.startswith("|"))
    return [[list(map(letters, split_row(line))) for line in run] for barred, run in runs if barred]


def is_in_place(cell: dict, text: str) -> bool:
    """Whether a value is a cell of its own, after its row's label and under its column's name."""
    value, label, name = map(letters, (cell["value"], cell["row"], cell["columns"][-1]))
    return any(
        name in "".join("".join(top[at : at + 1]) for top in table[: min(number, HEADER_ROWS)])
        for table in tables(text)
        for number, row in enumerate(table)
        for at, own in enumerate(row)
        if own == value and label in "".join(row[:at])
    )


def needs_ocr(file: Path) -> bool:
    from agentkit.sources import read_file
    from agentkit.sources.paged.ocr import postponed

    with postponed() as waiting:
        read_file(file)
    return bool(waiting)


def measure_tables(folder: Path) -> dict:
    cells, bare = (
        [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
        for name in ("cells.jsonl", "no-tables.jsonl")
    )
    files = sorted((folder / "corpus").glob("*.pdf"))
    readings = {file.name: read_timed(file) for file in files}
    names = [file.name for file in files]
    scanned = {file.name for file in files if needs_ocr(file)}

    def row(title: str, documents: list[str]) -> list:
        def page(label: dict) -> str:
            return readings[label["document"]]["pages"][label["page"] - 1]

        placed = [is_in_place(one, page(one)) for one in cells if one["document"] in documents]
        false = [
            any(len(table) > 2 for table in tables(page(one)))
            for one in bare
            if one["document"] in documents
        ]
        typed = [readings[name] for name in documents if name not in scanned]
        speed = sum(len(one["pages"]) for one in typed) / sum(one["seconds"] for one in typed)
        share = round(100 * sum(placed) / len(placed), 1)
        return [title, len(placed), share, f"{sum(false)} of {len(false)}", round(speed)]

    return {
        "title": "PDF tables",
        "method": "Cells that keep their row's label and their column's name, and pages without a "
        "table on which one of three rows is found. The cells are from the ICDAR 2013 Table "
        "Competition (Göbel, Hassan, Oro and Orsi) and from TAT-QA (Zhu and others, CC BY 4.0), in "
        "the filings that they came from. The rules were written on every other document by name, "
        "and on the PDFs of FinanceBench and MMLongBench-Doc. The rest were only scored.\n\n"
        "The speed is that of `read_file` on whole documents that need no OCR, in CPU time on one "
        f"thread of a machine with {os.cpu_count()} cores, the least of {RUNS} runs.",
        "command": "python evals/pdf_reading.py tables FOLDER",
        "columns": ["Documents", "Cells", "In place, %", "False tables", "Pages a second"],
        "rows": [
            row("Held out", names[1::2]),
            row("Used in development", names[::2]),
            row("All", names),
        ],
    }


def write_scan(source: str, path: Path) -> str:
    """Saves a page as an image, and returns its text, which is empty if it is a scan already."""
    import numpy as np
    import pypdfium2
    from PIL import Image, ImageFilter

    file, _, number = source.rpartition(":")
    with pypdfium2.PdfDocument(file) as pdf:
        page = pdf[int(number) - 1]
        image = page.render(scale=DPI / 72).to_pil().convert("L")
        text = page.get_textpage().get_text_range().replace("\ufffe", "")
    if text.strip():
        image = image.rotate(SKEW, Image.Resampling.BICUBIC, fillcolor=255)
        pixels = 0.92 * np.asarray(image.filter(ImageFilter.GaussianBlur(BLUR)))
        pixels += np.random.default_rng(0).normal(0, NOISE, pixels.shape)
        image = Image.fromarray(pixels.clip(0, 255).astype("uint8"))
    image.save(path, quality=80)
    return text


def share_found(text: str, wanted: str) -> float | str:
    found, words = (
        Counter(WORD.findall(unicodedata.normalize("NFKC", one).lower())) for one in (text, wanted)
    )
    return round(100 * (found & words).total() / words.total(), 1) if words else ""


def measure_ocr(sources: list[str]) -> dict:
    from PIL import Image

    with tempfile.TemporaryDirectory() as scratch:
        scan, pages = Path(scratch, "scan.jpg"), []
        for source in sources:
            truth = write_scan(source, scan).strip()
            reading = read_timed(scan)
            pages.append((reading["seconds"], reading["pages"][0] if truth else "", truth))
        Image.effect_noise((1700, 2200), NOISE).point(lambda grey: grey + 105).save(scan)
        blank = read_timed(scan)["seconds"]
    names = [Path(source).name.replace(":", ", page ") for source in sources]
    seconds, texts, truths = zip(*pages, strict=True)
    pages += [(sum(seconds), " ".join(texts), " ".join(truths)), (blank, "", "")]
    return {
        "title": "OCR",
        "method": f"Pages drawn at {DPI} dpi. Those with a text layer are skewed, blurred and "
        "given noise, and their words are the truth. The others are real scans or pictures of "
        f"slides. Times are CPU seconds on one thread, the least of {RUNS}. OpenVINO computes in "
        "bfloat16 where the processor has it, and takes about three times as long with AVX2 alone.",
        "command": "python evals/pdf_reading.py ocr FILE.pdf:PAGE...",
        "columns": ["Page", "Seconds", "True words found, %"],
        "rows": [
            [name, round(taken, 2), share_found(text, truth)]
            for name, (taken, text, truth) in zip(
                [*names, "All of these", "A blank scan"], pages, strict=True
            )
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["tables", "ocr"])
    parser.add_argument("sources", nargs="+")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if options.work == "tables":
        name, results = "pdf-tables", measure_tables(Path(options.sources[0]))
    else:
        name, results = "ocr", measure_ocr(options.sources)
    saved = json.dumps(results, indent=1, ensure_ascii=False) + "\n"
    (PROJECT / f"evals/results/{name}.json").write_text(saved, "utf-8")
    print(results["columns"], *results["rows"], sep="\n")


if __name__ == "__main__":
    main()
