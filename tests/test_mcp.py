import asyncio
import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agentkit import Index, create_tools
from agentkit.agent import check_citations
from agentkit.cli import following
from agentkit.indexing.progress import StageMeter
from agentkit.mcp import create_server
from agentkit.tools import TOOL_NAMES
from tests.support.customers import QUESTION, RENT, SECRETS, index
from tests.support.indexing import write

__all__ = ["index"]


def command(index):
    return ["-m", "agentkit", "serve", "--index", str(index.path), "--filter", "customer=acme"]


async def exercise(server):
    calls = [
        ("search_evidence", {"query": QUESTION}),
        ("view_page", {"document": "acme/report.pdf", "page": 2}),
        ("search_pages", {"query": "revenue by region"}),
        ("list_documents", None),
        ("read_document", {"document": "acme/lease.md", "find": "deposit"}),
    ]
    async with Client(server) as client:
        listed = (await client.list_tools()).tools
        results = await asyncio.gather(*(client.call_tool(*call) for call in calls * 4))
        hidden = await client.call_tool("read_document", {"document": "globex/lease.md"})
    assert [tool.name for tool in listed] == list(TOOL_NAMES)
    assert listed[0].input_schema["required"] == ["query"]
    assert not any(result.is_error for result in results) and hidden.is_error
    assert [result.content for result in results] == [r.content for r in results[:5]] * 4
    assert [block.type for block in results[1].content] == ["text", "image"]
    assert not any(secret in result.content[0].text for result in results for secret in SECRETS)
    first_id = results[0].content[0].text.split("[")[1][:8]
    (citation,) = check_citations(f"So [{first_id}].", [result.meta for result in results])
    assert citation.verified and citation.quote.startswith(RENT)


def test_stdio_with_parallel_calls(index):
    asyncio.run(exercise(StdioServerParameters(command=sys.executable, args=command(index))))


def test_http_on_loopback_with_a_token_and_parallel_calls(index):
    arguments = [sys.executable, *command(index), "--http", "--port", "0", "--json"]
    environment = os.environ | {"AGENTKIT_TOKEN": "sesame"}
    bearer = {"Authorization": "Bearer sesame"}

    async def connect(url):
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            assert (await http.post(url, json={})).status_code == 401
            from_a_web_page = bearer | {"Origin": "http://page.example"}
            assert (await http.post(url, json={}, headers=from_a_web_page)).status_code == 403
            http.headers.update(bearer)
            await exercise(streamable_http_client(url, http_client=http))

    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            assert url.startswith("http://127.0.0.1:")
            asyncio.run(connect(url))
        finally:
            server.terminate()


def test_a_path_keeps_the_server_to_that_part_of_a_shared_index(index):
    folder = index.path.parent / "acme"
    arguments = ["-m", "agentkit", "serve", str(folder), "--index", str(index.path)]
    asyncio.run(exercise(StdioServerParameters(command=sys.executable, args=arguments)))


def test_the_server_answers_before_its_folder_is_indexed_and_then_follows_it(tmp_path):
    folder = write(tmp_path / "files", {"old.txt": "The rent was $700.", "a.txt": "No pets."})
    index = Index(tmp_path / "index", preset="keyword")
    arguments = ["-m", "agentkit", "serve", str(folder), "--index", str(index.path)]

    async def run():
        async def rents():
            result = await client.call_tool("search_evidence", {"query": "rent"})
            return result.content[0].text

        with ExitStack() as writing:
            writing.enter_context(index.store.write())
            async with Client(
                StdioServerParameters(command=sys.executable, args=arguments)
            ) as client:
                assert "Another writer" in await until(rents, "out of date")
                writing.close()
                await until(rents, "$700")
                (folder / "old.txt").unlink()
                write(folder, {"new.txt": "The rent is $900."})
                assert "$700" not in await until(rents, "$900")
                folder.rename(tmp_path / "away")
                assert "$900" not in await until(rents, "is missing")

    asyncio.run(run())


async def until(ask, words):
    for _ in range(100):
        if words in (said := await ask()):
            break
        await asyncio.sleep(0.2)
    assert words in said
    return said


def test_results_say_how_much_is_unread(index, monkeypatch):
    reading, finish = threading.Event(), threading.Event()

    def apply(updates, listener):
        StageMeter(listener, "indexing", "documents", 1200).advance(200)
        reading.set()
        finish.wait()

    async def call():
        async with Client(create_server(create_tools(index), notice=background.catch_up)) as client:
            return (await client.call_tool("search_evidence", {"query": QUESTION})).content[0].text

    monkeypatch.setattr(following, "_PATIENCE_SECONDS", 0)
    background = following.BackgroundWatcher(following.FolderWatcher(list, apply))
    background.start()
    reading.wait()
    early = asyncio.run(call())
    monkeypatch.undo()
    finish.set()
    assert RENT in early and "1,000 of 1,200 documents still unread" in early
    assert "unread" not in asyncio.run(call())
    background.stop()


def test_another_address_needs_a_token(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTKIT_TOKEN", raising=False)
    # With no index to serve, nothing could be bound even if the check were gone.
    outcome = cli("serve", "--index", tmp_path / "none", "--host", "0.0.0.0")
    assert outcome.status == 2 and "AGENTKIT_TOKEN" in outcome.err


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("browse", {}, "no such tool"),
        ("view_page", {}, "document"),
        ("search_evidence", {"query": "rent", "customer": "globex"}, "customer"),
        ("list_documents", {}, "context"),
    ],
)
def test_mistakes_come_back_as_tool_errors(index, name, arguments, reason):
    async def call():
        tools = create_tools(index, filter=lambda session: {"customer": session})
        async with Client(create_server(tools)) as client:
            return await client.call_tool(name, arguments)

    result = asyncio.run(call())
    assert result.is_error and reason in result.content[0].text
