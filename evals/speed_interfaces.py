"""The row of speed.py that times each feature through each interface that offers it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from measuring import Table, duration, in_turns
from speed_samples import Sample

from agentkit import (
    Agent,
    EvidenceRetriever,
    Index,
    PageRetriever,
    create_tools,
    highlight,
    review_table,
)

INTERFACES = PYTHON, RETRIEVER, TOOL, MCP, COMMAND = (
    "Python",
    "LangChain retriever",
    "LangChain tool",
    "MCP over stdio",
    "One command",
)
_QUESTIONS = 12


def _command(*arguments):
    command = [sys.executable, "-m", "agentkit", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


@contextmanager
def _served(path):
    """Calls a tool of a running server."""
    arguments = ["-m", "agentkit", "serve", "--index", str(path)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    with start_blocking_portal() as loop, loop.wrap_async_context_manager(Client(server)) as client:

        def call(name, arguments):
            if (result := loop.call(client.call_tool, name, arguments)).is_error:
                raise SystemExit(f"{name}: {result.content}")

        yield call


def features(path, folder, questions, device, call, scratch):
    """Each feature's name, its inputs, and how each interface is given one."""
    opened = partial(Index, path, device=device)
    python, agent = opened(), Agent(opened())
    tools = {tool.name: tool for tool in create_tools(opened(), images=True)}
    # Hits of another index object, so that the timed ones have yet to read these documents.
    finder = opened()
    hits = [finder.search(question)[0] for question in questions]
    answers = [scratch / f"{number}.json" for number in range(len(questions))]
    for question, file in zip(questions, answers, strict=True):
        file.write_text(Agent(finder).ask(question).to_json(), "utf-8")

    def tool(name, arguments):
        return {
            TOOL: lambda given: tools[name].invoke(arguments(given)),
            MCP: lambda given: call(name, arguments(given)),
        }

    def command(name, *flags):
        return {COMMAND: lambda text: _command(name, text, "--index", path, *flags)}

    for label, method, retriever, name, flags in (
        ("Evidence", python.search, EvidenceRetriever, "search_evidence", []),
        ("Pages", python.search_pages, PageRetriever, "search_pages", ["--pages"]),
    ):
        ways = {PYTHON: method, RETRIEVER: retriever(index=opened()).invoke}
        yield (
            label,
            questions,
            ways | tool(name, lambda q: {"query": q}) | command("search", *flags),
        )
    ways = {PYTHON: partial(python.search_pages, mode="dense")}
    ways[RETRIEVER] = PageRetriever(index=opened(), mode="dense").invoke
    yield "Pages, `dense`", questions, ways | command("search", "--pages", "--mode", "dense")
    ways = {PYTHON: python.search_each} | tool("search_each", lambda q: {"query": q})
    yield "Each document", questions[:3], ways
    yield "A phrase in every document", hits, tool("search_each", lambda h: {"find": h.text[:20]})
    ways = {PYTHON: lambda question: review_table(python, [question])}
    out = scratch / "review.xlsx"
    ways[COMMAND] = lambda q: _command("table", "--index", path, "-q", q, "--out", out)
    yield "A review table's column", questions[:3], ways
    pairs = list(pairwise(info.id for info in python.documents()))[:3]
    ways = {PYTHON: lambda pair: python.diff(*pair)}
    ways |= tool("read_document", lambda pair: {"changed_from": pair[0], "document": pair[1]})
    ways[COMMAND] = lambda pair: _command("diff", *pair, "--index", path)
    yield "Comparing two documents", pairs, ways
    yield "Whole documents", questions, {PYTHON: python.search_documents}
    yield "A quoted answer", questions, {PYTHON: agent.ask} | command("ask")
    yield "Explaining", questions, {PYTHON: python.explain} | command("search", "--explain")
    yield "Verifying an answer", answers, {COMMAND: partial(_command, "verify")}
    ways = {PYTHON: lambda hit: python.page_image(hit.document, hit.page)}
    ways |= tool("view_page", lambda hit: {"document": hit.document, "page": hit.page})
    yield "A page's image", hits, ways
    yield "A highlighted page", hits, {PYTHON: partial(highlight, python)}
    ways = {PYTHON: lambda hit: python.text(hit.document)}
    ways |= tool("read_document", lambda hit: {"document": hit.document, "start": hit.start})
    yield "Reading", hits, ways
    finding = tool("read_document", lambda hit: {"document": hit.document, "find": hit.text[:20]})
    yield "Finding a phrase", hits, finding
    yield "An outline", hits, tool("outline", lambda hit: {"document": hit.document})
    ways = {PYTHON: lambda _: python.documents()} | tool("list_documents", lambda _: {})
    ways[COMMAND] = lambda _: _command("info", "--index", path, "--documents")
    yield "Listing documents", hits, ways
    ways = {PYTHON: partial(python.add, progress=False)}
    ways[COMMAND] = lambda folder: _command("index", folder, "--index", path)
    yield "`add`, unchanged", [folder] * 3, ways


def interfaces(options, scratch):
    table, sizes = Table("Each feature, by each interface", ""), []
    for size, megabytes in (("small", 2), ("large", 30)):
        sample = Sample(options, options.paged_set, 1e6 * megabytes * options.size)
        with sample.index() as index:
            path, questions = index.path, sample.texts[:_QUESTIONS]
            sizes.append(f"{len(sample.files)} files of {index.info().pages:,} pages")
        with _served(path) as call:
            timed = features(path, sample.folder, questions, options.device, call, scratch)
            for name, inputs, ways in timed:
                times = {way: duration(taken) for way, (taken, _) in in_turns(ways, inputs).items()}
                table.rows.append([name, size, *(times.get(way, "") for way in INTERFACES)])
                print("  {:22}{:7}{:>10}{:>10}{:>10}{:>10}{:>10}".format(*table.rows[-1]))
    table.columns = ["Feature", "Index", *INTERFACES]
    names = [row[0] for row in table.rows]
    table.rows.sort(key=lambda row: names.index(row[0]))
    table.method = (
        f"Medians of up to {_QUESTIONS} calls, encoding included, on PDFs of {options.paged_set}: "
        f"a small index has {sizes[0]}, and a large one {sizes[1]}. Each interface has an index "
        "object of its own, and they take turns to go first, so that none warms a cache for "
        "another. A command's time includes starting Python and loading the models. Verifying and "
        "highlighting run OCR on a page that is a scan."
    )
    return table
