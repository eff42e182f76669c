"""`agentkit index` and `agentkit info`."""

from collections import ChainMap, Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from agentkit.cli.common import (
    IndexOption,
    JsonOption,
    PageModelOption,
    PresetOption,
    SentenceModelOption,
    open_index,
)
from agentkit.cli.documents import (
    CollectionOption,
    IndexOptions,
    QdrantOption,
    path,
    summarise,
    with_index_options,
)
from agentkit.cli.filters import parse_pairs
from agentkit.cli.terminal import one_line, print_json, print_table, say
from agentkit.results.documents import AddReport


@with_index_options
def index(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", parser=path, help="Files, folders or .jsonl corpora."),
    ],
    *,
    options: IndexOptions,
    pages: Annotated[
        bool | None,
        typer.Option(
            help="Give text files page vectors too, or no file. Default: PDFs, slides and images.",
            show_default=False,
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Goes in front of each id. Default: as before."),
    ] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For --filter. May be repeated.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop the documents of a PATH that is gone or empty.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Index files and folders, redoing only what changed.

    With --index they all go into that index. Otherwise each PATH has its own, which `ask` and
    `search` find by the same PATH.
    """
    labels = {
        key: values[0] if len(values) == 1 else values
        for key, values in parse_pairs(metadata, "--metadata").items()
    }
    reports, locations = [], {}
    for source in sources:
        with options.open(source, may_be_gone=prune) as opened:
            report = options.add(
                opened,
                source,
                prefix=options.prefix_of(opened, source) if prefix is None else prefix,
                metadata=labels or None,
                pages=pages,
                prune=prune,
            )
        reports.append(report)
        locations[str(source)] = location = opened.store.location
        if not as_json:
            say(one_line(f"{source}: {summarise(report)} The index is at {location}"))
    if as_json:
        print_json({**_merged(reports), "indexes": locations})


def _merged(reports: Sequence[AddReport]) -> dict[str, object]:
    return {
        "added": [document for report in reports for document in report.added],
        "unchanged": [document for report in reports for document in report.unchanged],
        "removed": [document for report in reports for document in report.removed],
        "failed": dict(ChainMap(*(report.failed for report in reports))),
        "notes": dict(ChainMap(*(report.notes for report in reports))),
        "skipped": sum((Counter(report.skipped) for report in reports), Counter()),
    }


def info(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH", parser=path, help="The indexed file or folder.", show_default=False
        ),
    ] = None,
    location: IndexOption = None,
    documents: Annotated[bool, typer.Option("--documents", help="List the documents too.")] = False,
    preset: PresetOption = None,
    sentence_model: SentenceModelOption = None,
    page_model: PageModelOption = None,
    qdrant_url: QdrantOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Describe an index: its models, its size and what it holds."""
    with open_index(
        source,
        location,
        preset,
        create=False,
        sentence_model=sentence_model,
        page_model=page_model,
        qdrant_url=qdrant_url,
        collection=collection,
    ) as opened:
        facts = asdict(opened.info())
        listed = opened.documents() if documents else []
    if as_json:
        print_json(facts | ({"listing": listed} if documents else {}))
        return
    for name, value in facts.items():
        say((f"{name.replace('_', ' '):<29}", "dim"), one_line(_readable(value)))
    if listed:
        say()
        print_table(
            ["document", "sentences", "pages", "title"],
            [(each.id, each.sentences, each.pages or "", each.title) for each in listed],
        )


def _readable(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return str(value or "none")
