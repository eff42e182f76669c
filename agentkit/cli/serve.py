"""`agentkit serve`."""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

import typer

from agentkit.cli.common import JsonOption, ModeOption
from agentkit.cli.documents import IndexOptions, SourceArgument
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.following import BackgroundWatcher
from agentkit.cli.terminal import note, print_json
from agentkit.results.filter import Filter

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

# Indexing begins with imports that would hold up the reply to a host's first message.
_HEAD_START_SECONDS = 0.5


def serve(
    source: SourceArgument = None,
    *,
    http: Annotated[bool, typer.Option("--http", help="Serve over HTTP, not stdio.")] = False,
    host: Annotated[
        str | None,
        typer.Option(help="For HTTP. Default: 127.0.0.1. Any other needs AGENTKIT_TOKEN set."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For HTTP. Default: 8000; 0 is any.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Hits for each search.")] = 5,
    mode: ModeOption = "hybrid",
    filters: FilterOption = None,
    images: Annotated[bool, typer.Option(help="Whether view_page returns the image too.")] = True,
    as_json: JsonOption = False,
    options: IndexOptions,
) -> None:
    """Offer the search and reading tools to an MCP client, and keep PATH indexed meanwhile."""
    from agentkit import mcp

    over_http = http or host is not None or port is not None
    host, token = host or mcp.LOOPBACK[0], os.environ.get("AGENTKIT_TOKEN")
    mcp.check_exposure(host, token)
    wanted = parse_filter(filters)

    def announce(url: str) -> None:
        note(f"Serving MCP at {url}")
        if as_json:
            print_json({"url": url})
            sys.stdout.flush()

    @lru_cache(maxsize=1)
    def tools_within(allowed: Filter) -> list["BaseTool"]:
        from agentkit.tools import create_tools

        return create_tools(index, filter=allowed, k=k, mode=mode, images=images)

    with options.open(source) as index, ExitStack() as stack:
        notice = None
        if source is not None:
            background = BackgroundWatcher(options.watcher(index, source, pages=None))
            notice, timer = (
                background.catch_up,
                threading.Timer(_HEAD_START_SECONDS, background.start),
            )
            stack.callback(background.stop)
            timer.start()
        server = mcp.create_server(
            lambda: tools_within(wanted & options.scope(index, source)), notice=notice
        )
        if over_http:
            port = 8000 if port is None else port
            mcp.serve_http(server, host=host, port=port, token=token, on_ready=announce)
        else:
            note("Serving MCP over stdio.", style="dim")
            # A read of standard input cannot be cancelled, so Ctrl-C has to end the process.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            mcp.serve_stdio(server)
