"""Compares the words that agentkit reads, and their order, with an independent reader's.

    python evals/reader_agreement.py FOLDER... [--types pdf docx] [--worst 20] [--save]

PDFs are compared with pdftotext, Office files and web pages with LibreOffice, and plain text with
the file itself. The other reader's output is cached. Given one file, it shows what differs.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import regex

from agentkit.errors import SourceError
from agentkit.sources import file_hash, read_file
from agentkit.sources.office.libreoffice import headless_command

RESULTS = Path(__file__).parent / "results/reader-agreement.json"
# Cells as they are shown, from every sheet.
SHEETS = "csv:Text - txt - csv (StarCalc):9,34,76,1,,0,false,true,true,false,false,-1"
EXPORTS = {
    **dict.fromkeys(("docx", "doc", "odt", "rtf", "html"), "txt:Text (encoded):UTF8"),
    **dict.fromkeys(("pptx", "ppt", "odp"), "pdf"),
    **dict.fromkeys(("xlsx", "xls", "ods"), SHEETS),
}
PLAIN = ("txt", "md", "rst", "adoc")
TYPES = ("pdf", *EXPORTS, *PLAIN)
# Scripts without spaces are compared a character at a time.
WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\W_\p{Han}\p{Hiragana}]+")
BATCH, FEWEST_WORDS, POOR = 40, 20, 0.9


class Agreement(NamedTuple):
    path: Path
    words: int
    # The share of their words that we have, and of ours that they have.
    recall: float
    precision: float
    # The share of their pairs of adjacent words that we have, of the words that both read.
    order: float
    notes: tuple[str, ...]


def kind(path):
    return path.suffix.lower().removeprefix(".")


def pdftotext(path):
    output = subprocess.run(["pdftotext", path, "-"], capture_output=True).stdout
    return output.decode(errors="replace")


def other_texts(paths, cache):
    """The other reader's text of each file, or "" where it fails."""
    cached = {path: cache / f"{file_hash(path)}.txt" for path in paths if kind(path) not in PLAIN}
    missing = defaultdict(list)
    for path, target in cached.items():
        if target.exists():
            continue
        if kind(path) == "pdf":
            target.write_text(pdftotext(path), "utf-8")
        else:
            missing[kind(path)].append(path)
    for files in missing.values():
        for first in range(0, len(files), BATCH):
            export({path: cached[path] for path in files[first : first + BATCH]})
    return {path: cached.get(path, path).read_text("utf-8", "replace") for path in paths}


def export(targets):
    """Writes LibreOffice's text of each file, all of one type, to its target."""
    [suffix] = {kind(path) for path in targets}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        copies = [shutil.copy(path, folder / f"{to.stem}.{suffix}") for path, to in targets.items()]
        command = [*headless_command(folder / "profile"), "--convert-to", EXPORTS[suffix]]
        subprocess.run([*command, "--outdir", folder / "out", *copies], capture_output=True)
        for target in targets.values():
            outputs = sorted(folder.glob(f"out/{target.stem}*"), key=lambda p: p.stat().st_mtime_ns)
            texts = [
                pdftotext(output) if kind(output) == "pdf" else output.read_text("utf-8", "replace")
                for output in outputs
            ]
            target.write_text("\n".join(texts), "utf-8")


def words(text):
    return WORD.findall(unicodedata.normalize("NFKC", text.replace("\xad", "")).casefold())


def share(wanted, found):
    wanted = Counter(wanted)
    return (wanted & Counter(found)).total() / wanted.total() if wanted else 1.0


def our_text(path):
    try:
        parsed = read_file(path)
    except SourceError as error:
        return "", (f"refused: {error}",)
    return parsed.text, parsed.notes


def compare(path, other_text):
    text, notes = our_text(path)
    ours, theirs = words(text), words(other_text)
    both = set(ours) & set(theirs)
    pairs = [pairwise(word for word in side if word in both) for side in (theirs, ours)]
    recall, precision = share(theirs, ours), share(ours, theirs)
    return Agreement(path, len(theirs), recall, precision, share(*pairs), notes)


def show_differences(path, other_text):
    """Prints the lines of each reader that hold the most words that the other lacks."""
    text = our_text(path)[0]
    for title, one, other in (("Only theirs", other_text, text), ("Only ours", text, other_text)):
        extra = Counter(words(one)) - Counter(words(other))
        print(f"\n{title}: {extra.total()} words, such as {extra.most_common(15)}")
        pairs = set(pairwise(words(other)))
        lines = {
            line.strip(): sum(pair not in pairs and pair[1] in extra for pair in pairwise(found))
            for line in one.splitlines()
            if (found := words(line))
        }
        for line, count in Counter(lines).most_common(12):
            if count:
                print(f"  {line[:200]}")


def summary(name, results):
    means = [
        round(100 * statistics.mean(getattr(result, field) for result in results), 1)
        for field in ("recall", "precision", "order")
    ]
    poor = [result for result in results if result.recall < POOR]
    return [name, len(results), *means, len(poor), sum(not result.notes for result in poor)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--most", type=int, default=200, help="files of each type, chosen by hash")
    parser.add_argument("--worst", type=int, default=20)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "other-readers"))
    parser.add_argument("--save", action="store_true", help=f"write {RESULTS.name}")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    by_type = defaultdict(dict)
    for top in options.paths:
        for path in [top, *sorted(top.rglob("*"))]:
            if kind(path) in options.types and path.is_file():
                by_type[kind(path)].setdefault(file_hash(path), path)
    paths = [files[key] for files in by_type.values() for key in sorted(files)[: options.most]]
    texts = other_texts(paths, options.cache)
    # A scan has no text for the other reader, so there is nothing to compare.
    results = [compare(*pair) for pair in texts.items() if len(words(pair[1])) >= FEWEST_WORDS]
    print("Recall  Precision  Order   Words  File")
    for one in sorted(results, key=lambda one: one.recall * one.order)[: options.worst]:
        shares = f"{one.recall:6.1%} {one.precision:10.1%} {one.order:6.1%}"
        print(f"{shares} {one.words:7}  {one.path}  {'; '.join(one.notes)}")
    if len(paths) == 1:
        show_differences(paths[0], texts[paths[0]])
    groups = {name: [one for one in results if kind(one.path) == name] for name in TYPES}
    rows = [summary(name, group) for name, group in (groups | {"All": results}).items() if group]
    columns = ["Type", "Files", "Recall", "Precision", "Order", "Recall under 90", "And no note"]
    print("", columns, *rows, sep="\n")
    if options.save:
        table = {
            "title": "Agreement with another reader",
            "method": "Means over files, in percent. Recall is the share of the other reader's "
            "words that we read, precision the share of ours that it reads, and order the share "
            "of its adjacent pairs of words that are adjacent in ours. The other reader is "
            "pdftotext for PDFs, LibreOffice for Office files and web pages, and the file itself "
            "for plain text. It is no ground truth: it keeps page numbers, running headers, menus "
            "and markup, which we drop, and misses scans and speakers' notes, which we read. "
            "Dates are spelt differently in sheets. The files are the labelled sets' and documents "
            f"from Debian's packages, up to {options.most} of each type. They were also used to "
            "find faults, so other files may agree less.",
            "command": f"python evals/reader_agreement.py FOLDER... --most {options.most} --save",
            "columns": columns,
            "rows": rows,
        }
        RESULTS.write_text(json.dumps(table, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
