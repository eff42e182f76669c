"""Gives the command line inputs on either side of each limit, under caps on memory and time.

    python evals/limits.py [--gigabytes 4] [--seconds 60] [--save] [WORD...]

With WORDs, only the cases whose names hold one are run. It needs Linux, for the cap, and exits
with 1 if a case does not end as it should. `--save` writes evals/results/limits.json.
"""

import argparse
import io
import json
import math
import multiprocessing
import os
import platform
import resource
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from agentkit.search.validation import MAX_QUERY_CHARACTERS
from agentkit.sources.common.limits import (
    MAX_CHARACTERS,
    MAX_FILE_BYTES,
    MAX_IMAGE_PIXELS,
    MAX_NESTING,
    MAX_PAGES,
    MAX_TEXT_BYTES,
    MAX_UNPACKED_BYTES,
    MEGABYTE,
)

SENTENCE = "The rent of flat {0} is {0} dollars a month."
LONGEST_CELL = 32_767
SIDE = math.isqrt(MAX_IMAGE_PIXELS)


def filler(size, unit=b" "):
    """A little over `size` bytes, a megabyte at a time."""
    block = unit * (MEGABYTE // len(unit))
    return repeat(block, size // len(block) + 1)


def deflated(blocks):
    packer = zlib.compressobj(1)
    return b"".join(map(packer.compress, blocks)) + packer.flush()


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def prose(path, size):
    with path.open("w") as file:
        number = 0
        while file.tell() < size:
            file.write(" ".join(map(SENTENCE.format, range(number, number + 8))) + "\n\n")
            number += 8


def long_row(path):
    with path.open("wb") as file:
        file.writelines([b'{"id": "long", "text": "', *filler(MAX_TEXT_BYTES, b"Rent. "), b'"}\n'])
        file.write(b'{"id": "short", "text": "The rent is due."}\n')


def nested(path, depth):
    path.write_text("<html><body>" + "<div>" * (depth - 1) + SENTENCE.format(1))


def spanning_cell(path):
    cell, rows = "Rent due. " * 10_000, MAX_CHARACTERS // 100_000 + 1
    path.write_text(f"<table><tr><td rowspan={rows}>{cell}" + "<td>x<tr>" * rows)


def office(path, blank, change):
    """Saves the empty document `blank`, after `change` has had its parts, each a run of bytes."""
    saved = io.BytesIO()
    blank.save(saved)
    with zipfile.ZipFile(saved) as archive:
        parts = {name: [archive.read(name)] for name in archive.namelist()}
    change(parts)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, blocks in parts.items():
            with archive.open(name, "w") as member:
                member.writelines(blocks)


def insert(parts, name, before, blocks):
    head, mark, tail = parts[name][0].partition(before)
    parts[name] = chain([head], blocks, [mark + tail])


def word(path, markup=0, media=0):
    import docx

    def change(parts):
        paragraph = f"<w:p><w:r><w:t>{SENTENCE.format(1) * 10}</w:t></w:r></w:p>".encode()
        insert(parts, "word/document.xml", b"<w:sectPr", filler(markup, paragraph))
        parts["word/media/image1.png"] = filler(media)

    office(path, docx.Document(), change)


def understated(path):
    """A document whose archive claims that its text unpacks to 1,000 bytes."""
    word(path, markup=MAX_UNPACKED_BYTES)
    data = bytearray(path.read_bytes())
    # In the central directory, an entry's size stands 22 bytes before its name.
    struct.pack_into("<I", data, data.rindex(b"word/document.xml") - 22, 1000)
    path.write_bytes(data)


def shared_string(path):
    import xlsxwriter

    text = ("Rent due. " * LONGEST_CELL)[:LONGEST_CELL]
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_row(0, 0, [text] * (MAX_CHARACTERS // LONGEST_CELL + 1))


def slides(path, count):
    import pptx

    def change(parts):
        numbers = range(2, count + 1)
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/slide"
        form = "application/vnd.openxmlformats-officedocument.presentationml.slide+xml"
        for name, before, entry in (
            ("ppt/presentation.xml", b"</p:sldIdLst>", '<p:sldId id="1000{0}" r:id="s{0}"/>'),
            (
                "ppt/_rels/presentation.xml.rels",
                b"</Relationships>",
                f'<Relationship Id="s{{0}}" Type="{kind}" Target="slides/slide{{0}}.xml"/>',
            ),
            (
                "[Content_Types].xml",
                b"</Types>",
                f'<Override PartName="/ppt/slides/slide{{0}}.xml" ContentType="{form}"/>',
            ),
        ):
            insert(parts, name, before, [entry.format(number).encode() for number in numbers])
        for name in ("ppt/slides/slide{}.xml", "ppt/slides/_rels/slide{}.xml.rels"):
            parts |= {name.format(number): parts[name.format(1)] for number in numbers}

    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = SENTENCE.format(1)
    office(path, deck, change)


def pdf(path, pages):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(path))
    for number in range(pages):
        canvas.drawString(72, 720, SENTENCE.format(number))
        canvas.showPage()
    canvas.save()


def pdf_page(path, padding=0, side=1):
    """One page: a grey picture of `side` pixels each way, and `padding` bytes of blank content."""

    def stream(blocks, keys=b""):
        data = deflated(blocks)
        return b"<<%b/Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (keys, len(data), data)

    picture = b"/Subtype/Image/ColorSpace/DeviceGray/BitsPerComponent 8/Width %d/Height %d"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 600]/Contents 4 0 R"
        b"/Resources<</XObject<</Picture 5 0 R>>>>>>",
        stream([b"600 0 0 600 0 0 cm /Picture Do", *filler(padding)]),
        stream(repeat(b"\x80" * side, side), picture % (side, side)),
    ]
    data, table = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    path.write_bytes(
        data + table + b"trailer<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % len(data)
    )


def tiff(path, frames):
    """Frames of one black pixel. Pillow takes minutes to write so many."""
    tags = {256: 1, 257: 1, 258: 8, 262: 1, 273: 8, 279: 1}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    frame = struct.pack("<H", len(tags)) + entries
    following = [*(10 + number * (len(frame) + 4) for number in range(1, frames)), 0]
    linked = b"".join(frame + struct.pack("<I", offset) for offset in following)
    path.write_bytes(b"II*\0" + struct.pack("<IH", 10, 0) + linked)


def png(path, side):
    """A sentence on a transparent square, which takes the most memory to read."""
    from PIL import Image, ImageDraw

    image = Image.new("RGBA", (side, side))
    ImageDraw.Draw(image).text(
        (side / 9, side / 9), SENTENCE.format(1), "black", font_size=side / 40
    )
    image.save(path, compress_level=1)


class Case(NamedTuple):
    name: str
    suffix: str
    make: Callable[[Path], None]
    # What the output must say; None for an input that must be searched with no complaint.
    refusal: str | None = None
    query: str = "rent"


def case(name, suffix, make, refusal=None, query="rent", **sizes):
    return Case(name, suffix, partial(make, **sizes), refusal, query)


QUERY = " ".join(map(SENTENCE.format, range(1000)))[: MAX_QUERY_CHARACTERS - 1] + "?"
CASES = [
    case("File, 1 byte over", ".pdf", sparse, "limit of 2,000 MB", size=MAX_FILE_BYTES + 1),
    case("File of 100 GB", ".pdf", sparse, "limit of 2,000 MB", size=100_000 * MEGABYTE),
    case("Text, 1 byte over", ".txt", sparse, "limit of 200 MB", size=MAX_TEXT_BYTES + 1),
    case("Text of 20 MB", ".txt", prose, size=20 * MEGABYTE),
    case("JSONL row, just over", ".jsonl", long_row, "line 1: it is over the limit of 200 MB"),
    case("Characters, from one XLSX string", ".xlsx", shared_string, "200,000,000 characters"),
    case("Characters, from one HTML cell", ".html", spanning_cell, "200,000,000 characters"),
    case("DOCX markup, just over", ".docx", word, "limit of 500 MB", markup=MAX_UNPACKED_BYTES),
    case("DOCX media, just over", ".docx", word, "limit of 2,000 MB", media=MAX_FILE_BYTES),
    case("DOCX that understates its size", ".docx", understated, "Bad CRC-32"),
    case("DOCX markup of 20 MB", ".docx", word, markup=20 * MEGABYTE),
    case("PDF pages, 1 over", ".pdf", pdf, "limit of 20,000 pages", pages=MAX_PAGES + 1),
    case("PDF pages, at the limit", ".pdf", pdf, pages=MAX_PAGES),
    case("PDF picture of 900 million pixels", ".pdf", pdf_page, side=30_000),
    case("PDF page that unpacks to 2,000 MB", ".pdf", pdf_page, padding=MAX_FILE_BYTES),
    case("Slides, 1 over", ".pptx", slides, "limit of 20,000 pages", count=MAX_PAGES + 1),
    case("TIFF frames, 1 over", ".tiff", tiff, "limit of 20,000 pages", frames=MAX_PAGES + 1),
    case("TIFF of a million frames", ".tiff", tiff, "limit of 20,000 pages", frames=1_000_000),
    case("Pixels, just over", ".png", png, "limit of 150,000,000 pixels", side=SIDE + 1),
    case("Pixels, just under", ".png", png, side=SIDE),
    case("HTML nesting, 1 over", ".html", nested, "limit of 250", depth=MAX_NESTING + 1),
    case("HTML nesting, at the limit", ".html", nested, depth=MAX_NESTING),
    case("Query, 1 over", ".txt", prose, "limit of 10,000", QUERY + "?", size=100_000),
    case("Query, at the limit", ".txt", prose, query=QUERY, size=100_000),
]


def capped(command, gigabytes, seconds):
    """The exit status, stderr and resource use of a command. Each of its processes has the cap."""
    cap = int(gigabytes * 1e9)
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
        )
        timer = threading.Timer(seconds, os.killpg, [child.pid, signal.SIGKILL])
        timer.start()
        _, status, usage = os.wait4(child.pid, 0)
        timer.cancel()
        timer.join()
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        return child.returncode, errors.read(), usage


def run(case, folder, gigabytes, seconds):
    path = folder / f"input{case.suffix}"
    # In a process of its own, since a child starts with its parent's peak of memory.
    maker = multiprocessing.Process(target=case.make, args=[path])
    maker.start()
    maker.join()
    if maker.exitcode:
        sys.exit(f"Could not make the input for: {case.name}")
    options = ["--preset", "keyword", "--index", folder / "index"]
    command = [sys.executable, "-m", "agentkit", "search", case.query, path, *options]
    status, said, usage = capped(command, gigabytes, seconds)
    complaints = [line for line in said.splitlines() if line.startswith(("Not indexed", "Error"))]
    if status < 0 or "Traceback" in said or "Warning:" in said:
        good, outcome = False, f"status {status}: {said[-200:]!r}"
    elif case.refusal:
        good, outcome = case.refusal in said, complaints[0] if complaints else "read"
    else:
        good, outcome = not status and not complaints, complaints[0] if complaints else "read"
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MEGABYTE
    print(
        f"{'ok' if good else 'FAULT':6}{case.name:36}{cpu:6.1f} s{peak:7,.0f} MB  {outcome}",
        flush=True,
    )
    return good, [case.name, "refused" if complaints else "read", round(cpu, 1), round(peak)]


def save(rows, arguments):
    results = {
        "title": "Inputs at the limits",
        "method": "The CPU time and the peak memory of the largest process for a whole "
        "`agentkit search --preset keyword`, on one thread, with each process capped at "
        f"{arguments.gigabytes:g} GB. The inputs are generated.",
        "command": "OMP_NUM_THREADS=1 python evals/limits.py --save",
        "columns": ["Input", "Outcome", "CPU, s", "Memory, MB"],
        "rows": rows,
    }
    path = Path(__file__).parent / "results/limits.json"
    path.write_text(json.dumps(results, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--save", action="store_true")
    arguments = parser.parse_args()
    print(f"{platform.platform()}, Python {platform.python_version()}: CPU time and peak memory")
    good, rows = True, []
    for each in CASES:
        if any(word in each.name for word in arguments.words or [""]):
            with tempfile.TemporaryDirectory() as folder:
                ended_well, row = run(each, Path(folder), arguments.gigabytes, arguments.seconds)
                good &= ended_well
                rows.append(row if ended_well else [row[0], "fault", *row[2:]])
    if arguments.save:
        save(rows, arguments)
    sys.exit(not good)


if __name__ == "__main__":
    main()
