"""Times indexing and evidence search beside their peers, and prints the machine.

    python evals/speed.py DATA WORK [--rows indexing query large growth ...]

DATA holds the evaluation sets. What is slow to build is kept in WORK. Each row runs in a process of
its own. The peers need `pip install langchain-text-splitters langchain-qdrant psutil reportlab`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from anyio.from_thread import start_blocking_portal
from measuring import each_query, machine, memory, seconds, show
from sentence_corpus import Perturbed, Real, grown_index, grown_rows

from agentkit import Agent, EvidenceRetriever, Index, PageRetriever, create_tools
from agentkit.encoders.presets import preset
from agentkit.evaluation.labels import Region
from agentkit.evaluation.metrics import sufficient

MODELS = preset("cpu")
RERANKED = 20
K = 5
SCANNED_PAGES = 5


def splitter():
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    return RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=200, add_start_index=True)


def peer_encoder(dtype="float32"):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MODELS.sentence_model, model_kwargs={"dtype": dtype})
    model.encode(["Warm up."])
    return model


def recipe_index(files, model):
    texts = [path.read_text(encoding="utf-8") for path in files]
    chunks = splitter().create_documents(texts, [{"document": path.name} for path in files])
    return chunks, model.encode([chunk.page_content for chunk in chunks], normalize_embeddings=True)


def indexing(options, scratch):
    files = sorted((options.data / options.set / "corpus").iterdir())[: options.files]
    folder = scratch / "files"
    folder.mkdir()
    for path in files:
        (folder / path.name).write_bytes(path.read_bytes())
    size = sum(path.stat().st_size for path in files)
    print(f"Files to searchable, models loaded: {len(files)} files, {size / 1e6:.1f} MB")
    index = Index(scratch / "index")
    index.sentence_encoder.encode_documents([["Warm up."]])
    ours = seconds(lambda: index.add(folder))
    show("agentkit", ours, "s")
    for dtype in ("float32", "bfloat16"):
        model = peer_encoder(dtype)
        taken = seconds(lambda model=model: recipe_index(files, model))
        show(f"splitter and sentence-transformers, {dtype}", taken, "s", ours)


def query(options, scratch):
    from sentence_transformers import CrossEncoder

    real = Real(options.data / options.set, options.work)
    questions = real.questions[: options.questions]
    print(f"Evidence query, encoding included: {len(questions)} questions of {options.set}")

    def quality(results):
        scores = [sufficient(*pair) for pair in zip(questions, results, strict=True)]
        return f"Sufficient {100 * np.mean([score for score in scores if score is not None]):.0f}"

    ours, results = each_query(real.index.search, questions)
    show("agentkit", ours, "ms", note=quality(results))
    texts = [question.text for question in questions]
    show(
        "agentkit, in a batch",
        1000 * seconds(lambda: real.index.search_batch(texts)) / len(texts),
        "ms",
    )
    show(
        "agentkit, through LangChain",
        each_query(EvidenceRetriever(index=real.index).invoke, questions)[0],
        "ms",
    )
    files = sorted((options.data / options.set / "corpus").iterdir())
    chunks, vectors = recipe_index(files, peer_encoder("bfloat16"))
    for dtype in ("float32", "bfloat16"):
        model = peer_encoder(dtype)
        reranker = CrossEncoder(MODELS.reranker, model_kwargs={"dtype": dtype})

        def search(text, model=model, reranker=reranker):
            near = [chunks[at] for at in np.argsort(-vectors @ model.encode(text))[:RERANKED]]
            scores = reranker.predict([(text, chunk.page_content) for chunk in near])
            return [
                Region(
                    c.metadata["document"],
                    at := c.metadata["start_index"],
                    at + len(c.page_content),
                )
                for c in (near[place] for place in np.argsort(-scores)[:K])
            ]

        taken, results = each_query(search, questions)
        show(f"chunks, top {RERANKED} reranked, {dtype}", taken, "ms", ours, quality(results))


def large(options, scratch):
    from langchain_qdrant import QdrantVectorStore

    real = Real(options.data / options.set, options.work)
    questions = real.questions[: options.questions]
    index, _ = grown_index(real, options.large)
    print(f"Evidence query, encoding included: {index.info().sentences:,} grown sentences")
    plain = Index(index.path, sentence_model=real.index.sentence_encoder, reranker=False)
    ours, _ = each_query(plain.search, questions)
    show("agentkit, no reranker", ours, "ms")
    show("agentkit, with its reranker", each_query(index.search, questions)[0], "ms", ours)
    chunks = splitter().create_documents([row["text"] for row in grown_rows(real, options.large)])
    model = peer_encoder()
    embeddings = Perturbed(real, lambda text: model.encode(text).tolist())
    warnings.filterwarnings("ignore", "Local mode is not recommended")
    store = QdrantVectorStore.from_documents(
        chunks, embeddings, location=":memory:", batch_size=1024
    )
    taken, _ = each_query(lambda text: store.similarity_search(text, K), questions)
    show(f"langchain-qdrant, local mode, {len(chunks):,} chunks", taken, "ms", ours)


def growth(options, scratch):
    real = Real(options.data / options.set, options.work)
    questions = real.questions[: options.questions]
    real.index.search("Warm up.")
    figures = []
    for sentences in (options.full // 10, options.full):
        print(f"About {sentences:,} grown sentences")
        with memory("memory while indexing"):
            index, building = grown_index(real, sentences, rebuild=True)
        info = index.info()
        show("indexing, encoding left out", building, "s", note=f"{info.documents:,} documents")
        show("disk", info.disk_bytes / 1e6, "MB", note=f"{info.sentences:,} sentences")
        index.close()
        index = Index(index.path, sentence_model=real.index.sentence_encoder)
        show("first query", seconds(partial(index.search, "Warm up.")), "s")
        searching, _ = each_query(index.search, questions)
        show("hybrid query", searching, "ms")
        index.close()
        figures.append((building, searching))
    building, searching = np.divide(*figures[::-1])
    print(f"Ten times the corpus: indexing {building:.1f} times, a query {searching:.1f} times")


def resident(options, scratch):
    real = Real(options.data / options.set, options.work)
    real.index.search("Warm up.")
    path = options.work / f"grown-{options.full}.index"
    index = Index(path, sentence_model=real.index.sentence_encoder, create=False)
    print(f"{len(real.questions)} questions of the index that `growth` built")
    with memory("memory while searching, with a second reranker"):
        each_query(index.search, real.questions)


def fastest(*arguments, runs=3):
    """The seconds that Python takes over these arguments, in the fastest of some runs."""
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    return min(seconds(run) for _ in range(runs))


def startup(options, scratch):
    real = Real(options.data / options.set, options.work)
    print(f"Opening an index of {len(real.documents)} documents and asking once; best of 3")

    ask = ["-m", "agentkit", "ask", real.questions[0].text, real.dataset.source, "--index"]
    ours = fastest(*ask, real.index.path)
    show("agentkit ask", ours, "s")
    loading = (
        "from transformers import AutoModel as M, AutoModelForSequenceClassification as C, "
        "AutoTokenizer as T\n"
        f"for kind, name in (M, {MODELS.sentence_model!r}), (C, {MODELS.reranker!r}):\n"
        "    for part in kind, T: part.from_pretrained(name, local_files_only=True)"
    )
    show("importing transformers and loading the same models", fastest("-c", loading), "s", ours)
    show(
        "agentkit ask --preset keyword",
        fastest(*ask, scratch / "index", "--preset", "keyword"),
        "s",
    )
    show("agentkit --help", fastest("-m", "agentkit", "--help"), "s")


def real_lines(options):
    files = sorted((options.data / options.set / "corpus").iterdir())
    return cycle(line for path in files for line in path.read_text(encoding="utf-8").splitlines())


def folder(options, scratch):
    print("A folder of 10,000 small files, preset keyword")
    lines, files = real_lines(options), scratch / "files"
    for number in range(10_000):
        path = files / str(number % 100) / f"{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(islice(lines, 12)), encoding="utf-8")
    time.sleep(2)  # Files fresher than this are hashed on every run.
    index = Index(scratch / "index", preset="keyword")
    show("first add", seconds(lambda: index.add(files)), "s")
    show("unchanged", seconds(lambda: Index(index.path).add(files)), "s")
    path.write_text("The file has changed.", encoding="utf-8")
    show("one file changed", seconds(lambda: Index(index.path).add(files)), "s")


def big(options, scratch):
    from reportlab.pdfgen.canvas import Canvas

    print(f"Single large files, preset {options.preset}, page vectors left out")
    lines = real_lines(options)
    with (scratch / "20MB.md").open("w", encoding="utf-8") as file:
        while file.tell() < 20_000_000:
            file.write(next(lines) + "\n")
    canvas, words = Canvas(str(scratch / "2000-pages.pdf")), (w for x in lines for w in x.split())
    for _ in range(2000):
        text = canvas.beginText(40, 800)
        text.textLines([" ".join(islice(words, 12)) for _ in range(45)])
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()
    with memory("memory, workers included"):
        for name in ("20MB.md", "2000-pages.pdf"):
            with Index(scratch / f"{name}.index", preset=options.preset) as index:
                for step, work in {
                    "add": partial(index.add, scratch / name, pages=False),
                    "first query": partial(index.search, "Which baselines are used?"),
                    "next query": partial(index.search, "How large is the data set?"),
                }.items():
                    show(f"{name}: {step}", seconds(work), "s")


def scan(options, scratch):
    from PIL import Image, ImageDraw

    words = (word for line in real_lines(options) for word in line.split())
    images = [Image.new("L", (1240, 1754), "white") for _ in range(SCANNED_PAGES)]
    for image in images:
        text = "\n".join(" ".join(islice(words, 12)) for _ in range(45))
        ImageDraw.Draw(image).text((80, 80), text, font_size=22, spacing=14)
    images[0].save(scratch / "scan.pdf", save_all=True, append_images=images[1:], resolution=150)
    print(f"OCR of {SCANNED_PAGES} full A4 pages at 150 dpi, loading its models included")
    index = Index(scratch / "index", preset="keyword")
    taken = seconds(lambda: index.add(scratch / "scan.pdf"))
    show("a page", taken / SCANNED_PAGES, "s", note=f"{index.info().sentences} sentences read")


def interfaces(options, scratch):
    from mcp import Client, StdioServerParameters

    real = Real(options.data / options.paged_set, options.work, pages=None)
    index, questions = real.index, real.questions[: options.questions]
    print(f"Each interface, encoding included: {options.paged_set}, {index.info().pages:,} pages")
    tools = {tool.name: tool for tool in create_tools(index)}
    features = {
        "search_evidence": (index.search, EvidenceRetriever(index=index), []),
        "search_pages": (index.search_pages, PageRetriever(index=index), ["--pages"]),
    }
    command = ["-m", "agentkit", "serve", "--index", str(index.path)]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    for name, (search, retriever, flags) in features.items():
        show(f"{name}: first query, models loading", seconds(partial(search, "Warm up.")), "s")
        show(f"{name}: Python", each_query(search, questions)[0], "ms")
        show(f"{name}: LangChain retriever", each_query(retriever.invoke, questions)[0], "ms")
        show(f"{name}: LangChain tool", each_query(tools[name].invoke, questions)[0], "ms")
        with (
            start_blocking_portal() as loop,
            loop.wrap_async_context_manager(Client(server)) as mcp,
        ):
            call = partial(loop.call, mcp.call_tool, name)
            taken, _ = each_query(lambda text, call=call: call({"query": text}), questions)
            show(f"{name}: MCP over stdio", taken, "ms")
        arguments = ["search", questions[0].text, "--index", index.path, *flags]
        show(f"{name}: command line", fastest("-m", "agentkit", *arguments, runs=1), "s")
    show("quoting agent", each_query(Agent(index).ask, questions)[0], "ms")
    show("search_documents", each_query(index.search_documents, questions)[0], "ms")
    arguments = ["eval", "retrieval", options.data / options.paged_set, "--index", index.path]
    taken = fastest("-m", "agentkit", *arguments, runs=1)
    show(f"agentkit eval retrieval, {len(real.dataset.questions)} questions", taken, "s")


def pages(options, scratch):
    script = Path(__file__).with_name("page_speed.py")
    subprocess.run([sys.executable, script, options.data, options.work], check=True)


ROWS = {
    row.__name__: row
    for row in (
        indexing,
        query,
        large,
        growth,
        resident,
        startup,
        folder,
        big,
        scan,
        interfaces,
        pages,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--set", default="qasper", help="a set whose corpus is a folder of text")
    parser.add_argument("--paged-set", default="financebench", help="for `interfaces`")
    parser.add_argument("--files", type=int, help="how many of its files `indexing` takes")
    parser.add_argument("--questions", type=int, default=40)
    parser.add_argument("--large", type=int, default=500_000, help="sentences for `large`")
    parser.add_argument("--full", type=int, default=2_500_000, help="sentences for `growth`")
    parser.add_argument("--preset", default="keyword", help="for `big`")
    parser.add_argument("--only", choices=ROWS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.only:
        with tempfile.TemporaryDirectory(dir=options.work, ignore_cleanup_errors=True) as scratch:
            ROWS[options.only](options, Path(scratch))
        return
    print(machine(), flush=True)
    for row in options.rows:
        subprocess.run([sys.executable, "-u", *sys.argv, "--only", row], check=True)


if __name__ == "__main__":
    main()
