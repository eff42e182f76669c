"""The rows of speed.py that time `add`."""

import time
from itertools import cycle, islice
from statistics import median

from chunk_recipe import DESCRIPTION, ChunkIndex, peer_encoder, precisions
from measuring import Clock, Table, memory, seconds
from speed_samples import pages_of, pdf_sample, text_sample

from agentkit import Index

_TIMED = "From files to searchable, with the models already loaded."


def _beside_the_recipe(table, options, sample, scratch, ours_quality, peer_quality):
    with Index(scratch / "index", device=options.device) as index:
        index.sentence_encoder.encode_documents([["Warm up."]])
        ours = seconds(index.add, sample.folder, progress=False)
        table.add("agentkit", ours, remark=ours_quality(index))
        pages = index.info().pages
    for dtype in precisions(options):
        model = peer_encoder(options, dtype)
        began = Clock.now()
        chunks = ChunkIndex(sample.files, model)
        taken = Clock.now() - began
        table.add(f"Chunk recipe, {dtype}", taken, ours=ours, remark=peer_quality(chunks))
    return pages


def text(options, scratch):
    sample = text_sample(options)
    size = sum(path.stat().st_size for path in sample.files)
    table = Table(
        "Indexing text", f"{_TIMED} {sample.description}, {size / 1e6:.1f} MB. {DESCRIPTION}"
    )

    def quality(index):
        return sample.sufficient(map(index.search, sample.texts))

    _beside_the_recipe(table, options, sample, scratch, quality, quality)
    return table


def pdfs(options, scratch):
    sample, table = pdf_sample(options), Table("Indexing PDFs", "")
    pages = _beside_the_recipe(
        table,
        options,
        sample,
        scratch,
        lambda index: sample.recall(pages_of(index)),
        lambda chunks: sample.recall(chunks.search_pages),
    )
    table.method = (
        f"{_TIMED} {sample.description}, {pages} pages. Ours is the default `add`, page vectors "
        f"included. {DESCRIPTION} It takes each page's plain text from PDFium."
    )
    return table


def edit(options, scratch):
    sample, file = text_sample(options), scratch / "long.md"
    texts = "\n\n".join(path.read_text(encoding="utf-8") for path in sample.files)
    paragraphs = texts[: round(options.size * 600_000)].split("\n\n")
    file.write_text("\n\n".join(paragraphs), encoding="utf-8")
    table = Table(
        "A one-line edit",
        f"{_TIMED} One text of {file.stat().st_size / 1e6:.1f} MB from {options.set}, which is "
        f"{file.stat().st_size // 3000} pages of 3,000 characters. A line is put in at five places "
        "in turn, and the median is given.",
        "Vectors",
    )

    def vectors(index):
        return index.document(file.name).vectors.codes

    with Index(scratch / "index", device=options.device) as index:
        index.add(file, progress=False)
        times = []
        for fifth in range(5):
            paragraphs.insert(fifth * len(paragraphs) // 5 + 1, f"Gate {fifth} closes at dusk.")
            file.write_text("\n\n".join(paragraphs), encoding="utf-8")
            times.append(seconds(index.add, file, progress=False))
        edited = vectors(index)
        index.remove(file.name)
        anew = seconds(index.add, file, progress=False)
        same = f"{(edited == vectors(index)).all(axis=1).mean():.1%} equal to a fresh build's"
    table.add("agentkit, after the edit", median(times), remark=same)
    table.add("Adding it anew", anew, ours=median(times))
    return table


def large_inputs(options, scratch):
    from reportlab.pdfgen.canvas import Canvas

    table = Table(
        "Many files, and large ones",
        f"Lines of {options.set}, under the `keyword` preset, which leaves out the time to encode."
        " A PDF with a page whose text is doubted, as one is here, loads OCR and is read twice.",
        "Memory, workers included",
    )
    texts = (path.read_text(encoding="utf-8") for path in text_sample(options).files)
    lines = cycle(line for text in texts for line in text.splitlines())
    files, megabytes, pages = (round(options.size * full) for full in (10_000, 20, 2000))
    for number in range(files):
        path = scratch / "files" / str(number % 100) / f"{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([f"File {number}.", *islice(lines, 12)]), encoding="utf-8")
    with (scratch / "long.md").open("w", encoding="utf-8") as file:
        while file.tell() < megabytes * 1e6:
            file.write(next(lines) + "\n")
    canvas, words = Canvas(str(scratch / "long.pdf")), (w for x in lines for w in x.split())
    for _ in range(pages):
        page = canvas.beginText(40, 800)
        page.textLines([" ".join(islice(words, 12)) for _ in range(45)])
        canvas.drawText(page)
        canvas.showPage()
    canvas.save()
    time.sleep(2)  # Files fresher than this are hashed on every run.
    for name, label in (
        ("files", f"{files:,} small files"),
        ("long.md", f"A text of {megabytes} MB"),
        ("long.pdf", f"A PDF of {pages:,} pages"),
    ):
        with Index(scratch / f"{name}.index", preset="keyword") as index:
            with memory() as gauge:
                taken = seconds(index.add, scratch / name, progress=False)
            table.add(f"{label}: `add`", taken, remark=gauge.rise)
            table.add("again, unchanged", seconds(index.add, scratch / name, progress=False))
            table.add("first query", seconds(index.search, "Which baselines are used?"))
            table.add("next query", seconds(index.search, "How large is the data set?"))
    return table
