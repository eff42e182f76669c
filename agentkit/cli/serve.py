"""`agentkit serve`."""

import os
import sys
from typing import Annotated

import typer

from agentkit.cli.common import JsonOption, ModeOption
from agentkit.cli.documents import IndexOptions, SourceArgument, with_index_options
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.terminal import note, print_json


@with_index_options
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
    """Index what changed, then offer the search and reading tools to an MCP client."""
    from agentkit import mcp
    from agentkit.tools import create_tools

    over_http = http or host is not None or port is not None
    host, token = host or mcp.LOOPBACK[0], os.environ.get("AGENTKIT_TOKEN")
    mcp.check_exposure(host, token)
    wanted = parse_filter(filters)

    def announce(url: str) -> None:
        note(f"Serving MCP at {url}")
        if as_json:
            print_json({"url": url})
            sys.stdout.flush()

    with options.current(source, wanted, pages=None) as (index, allowed):
        server = mcp.create_server(
            create_tools(index, filter=allowed, k=k, mode=mode, images=images)
        )
        if over_http:
            port = 8000 if port is None else port
            mcp.serve_http(server, host=host, port=port, token=token, on_ready=announce)
        else:
            note("Serving MCP over stdio.", style="dim")
            mcp.serve_stdio(server)
