"""How well and how fast PDF tables and scans are read, beside an earlier commit.

    python evals/pdf_reading.py tables FOLDER [--baseline 0f95983]
    python evals/pdf_reading.py ocr FILE.pdf:PAGE... [--baseline 0f95983]

FOLDER holds `corpus/`, `cells.jsonl` (`document`, `page`, `value`, its `row` label and its
`columns` from the outermost) and `no-tables.jsonl` (`document`, `page`). For OCR, a page that has a
text layer is turned into a worn scan, and its text is the truth. Times are CPU time on one thread.
The tables are saved in evals/results.
"""

import argparse
import json
import os
import re
import subprocess
import sys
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


def read_all(files: list[str]) -> list[dict]:
    """Each file's pages, and the least time of several readings."""
    from agentkit.sources import read_file

    readings = [{"seconds": float("inf")} for _ in files]
    for _ in range(RUNS):
        for file, reading in zip(files, readings, strict=True):
            began = time.process_time()
            parsed = read_file(file)
            reading["seconds"] = min(reading["seconds"], time.process_time() - began)
            reading["pages"] = [parsed.text[start:end] for start, end in parsed.pages]
    return readings


def read_with_both(baseline: str, files: list[Path]) -> list[dict[str, dict]]:
    """The readings by file name, at the baseline and now."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", baseline, "agentkit"], cwd=PROJECT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        command = [sys.executable, __file__, "read", *map(str, files)]
        settings = os.environ | {"OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
        outputs = [
            subprocess.check_output(command, env=settings | {"PYTHONPATH": str(code)})
            for code in (scratch, PROJECT)
        ]
    names = [file.name for file in files]
    return [dict(zip(names, json.loads(output), strict=True)) for output in outputs]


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


def measure_tables(folder: Path, baseline: str) -> dict:
    cells, bare = (
        [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
        for name in ("cells.jsonl", "no-tables.jsonl")
    )
    files = sorted((folder / "corpus").glob("*.pdf"))
    before, now = read_with_both(baseline, files)
    names = [file.name for file in files]
    scanned = {file.name for file in files if needs_ocr(file)}

    def row(title: str, readings: dict, documents: list[str]) -> list:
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
        "command": f"python evals/pdf_reading.py tables FOLDER --baseline {baseline}",
        "columns": ["Documents", "Cells", "In place, %", "False tables", "Pages a second"],
        "rows": [
            row("Held out", now, names[1::2]),
            row("Used in development", now, names[::2]),
            row("All", now, names),
            row(f"All, at {baseline}", before, names),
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


def measure_ocr(sources: list[str], baseline: str) -> dict:
    from PIL import Image

    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.jpg") for number in range(len(sources))]
        truths = list(map(write_scan, sources, files))
        Image.effect_noise((1700, 2200), NOISE).point(lambda grey: grey + 105).save(
            blank := Path(scratch, "blank.jpg")
        )
        before, now = read_with_both(baseline, [*files, blank])
    rows, texts = [], []
    for source, file, truth in zip(
        [*sources, "A blank scan"], [*files, blank], [*truths, ""], strict=True
    ):
        old, new = before[file.name], now[file.name]
        texts.append((old["seconds"], new["seconds"], old["pages"][0], new["pages"][0], truth))
        rows.append([Path(source).name.replace(":", ", page "), *ocr_figures(texts[-1:])])
    rows.insert(-1, ["All of these", *ocr_figures(texts[:-1])])
    return {
        "title": "OCR",
        "method": f"Pages drawn at {DPI} dpi. Those with a text layer are skewed, blurred and "
        "given noise, and their words are the truth. The others are real scans or pictures of "
        f"slides. Times are CPU seconds on one thread, beside commit {baseline}, the least of "
        f"{RUNS}. OpenVINO computes in bfloat16 where the processor has it, and is slower "
        "elsewhere.",
        "command": f"python evals/pdf_reading.py ocr FILE.pdf:PAGE... --baseline {baseline}",
        "columns": [
            "Page",
            "Baseline, s",
            "Now, s",
            "Times faster",
            "Baseline's words found now, %",
            "True words at baseline, %",
            "True words now, %",
        ],
        "rows": rows,
    }


def ocr_figures(pages: list[tuple]) -> list:
    before, now, old, new, _ = zip(*pages, strict=True)
    known = [page[2:] for page in pages if page[4].strip()]
    old_known, new_known, truth = (" ".join(page[at] for page in known) for at in range(3))
    return [
        *(round(figure, 2) for figure in (sum(before), sum(now), sum(before) / sum(now))),
        share_found(" ".join(new), " ".join(old)),
        share_found(old_known, truth),
        share_found(new_known, truth),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["tables", "ocr", "read"])
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--baseline", default="0f95983")
    options = parser.parse_args()
    if options.work == "read":
        print(json.dumps(read_all(options.sources)))
        return
    if options.work == "tables":
        name, results = "pdf-tables", measure_tables(Path(options.sources[0]), options.baseline)
    else:
        from measuring import instructions

        name, results = "ocr", measure_ocr(options.sources, options.baseline)
        if instructions() == "AVX2":
            name, results["title"] = "ocr-avx2", "OCR, with AVX2 alone"
    saved = json.dumps(results, indent=1, ensure_ascii=False) + "\n"
    (PROJECT / f"evals/results/{name}.json").write_text(saved, "utf-8")
    print(results["columns"], *results["rows"], sep="\n")


if __name__ == "__main__":
    main()
