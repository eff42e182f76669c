"""How fast files are parsed, beside an earlier commit.

    python evals/parsing.py --baseline 0f95983 FOLDER...

Each folder is one row, and tables in four formats are added. Figures are CPU time, the least of
several runs. The table is saved as evals/results/parsing.json.
"""

import argparse
import html
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
MOST_FILES, ROWS, RUNS = 200, 4_000, 5


def write_tables(folder: Path) -> list[Path]:
    import docx
    import openpyxl

    rows = [["Id", "Tenant", "Town", "Rent", "From", "Note"]] + [
        [n, f"Tenant {n * 7 % 997}", "Ely", n * 13 % 900 + 0.5, "2025-01-02", "paid on time"]
        for n in range(ROWS)
    ]
    paths = [folder / name / f"rents.{name}" for name in ("csv", "html", "xlsx", "docx")]
    for path in paths:
        path.parent.mkdir()
    paths[0].write_text("\n".join(",".join(map(str, row)) for row in rows), "utf-8")
    cells = ("".join(f"<td>{html.escape(str(cell))}" for cell in row) for row in rows)
    paths[1].write_text(f"<table><tr>{'<tr>'.join(cells)}</table>", "utf-8")
    book, document = openpyxl.Workbook(), docx.Document()
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        book.active.append(row)
    for row in rows[: ROWS // 10]:
        document.add_paragraph(f"{row[1]} lives in {row[2]}. The rent is {row[3]}, {row[5]}.")
        for cell, value in zip(table.add_row().cells, row, strict=True):
            cell.text = str(value)
    book.save(paths[2])
    document.save(paths[3])
    return [path.parent for path in paths]


def measure(folder: Path) -> float:
    """Milliseconds to parse a folder's files."""
    from agentkit.sources import read_file

    files = sorted(path for path in folder.rglob("*") if path.is_file())[:MOST_FILES]
    times = []
    for _ in range(RUNS):
        began = time.process_time()
        for path in files:
            read_file(path)
        times.append(time.process_time() - began)
    return 1000 * min(times)


def measure_in(code: Path, folders: list[Path]) -> list[float]:
    command = [sys.executable, __file__, "--child", *map(str, folders)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--baseline", default="0f95983")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps([measure(folder) for folder in options.folders]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(
            ["git", "archive", options.baseline, "agentkit"], cwd=PROJECT
        )
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        folders = [*options.folders, *write_tables(Path(scratch))]
        before, after = measure_in(Path(scratch), folders), measure_in(PROJECT, folders)
    names = [(folder.parent if folder.name == "corpus" else folder).name for folder in folders]
    rows = [
        [name, round(old), round(new), round(new / old, 2)]
        for name, old, new in zip(names, before, after, strict=True)
    ]
    results = {
        "title": "Parsing speed",
        "method": f"CPU time of `read_file` on one thread, the least of {RUNS} runs, for up to "
        f"{MOST_FILES} files of each set, beside commit {options.baseline}. The last four rows "
        "are one generated table in each format. TAT-QA and FeTaQA are Markdown tables.",
        "command": f"python evals/parsing.py --baseline {options.baseline} FOLDER...",
        "columns": ["Files", "Baseline, ms", "Now, ms", "Ratio"],
        "rows": rows,
    }
    (PROJECT / "evals/results").mkdir(exist_ok=True)
    (PROJECT / "evals/results/parsing.json").write_text(json.dumps(results, indent=1) + "\n")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
