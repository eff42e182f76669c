"""`agentkit index`, `agentkit move` and `agentkit info`."""

import sys
from collections import ChainMap, Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from time import sleep
from typing import Annotated, Any

import typer

from agentkit.cli.common import IndexLocation, JsonOption
from agentkit.cli.documents import IndexOptions, path, summarise
from agentkit.cli.filters import parse_pairs
from agentkit.cli.terminal import counted, note, one_line, print_json, print_table, say
from agentkit.errors import UsageError
from agentkit.indexing.places import prefix_of
from agentkit.indexing.progress import duration
from agentkit.results.documents import AddReport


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
        bool,
        typer.Option(
            "--prune",
            help="Drop the documents of a PATH that is gone or empty, and accept that a missing "
            "path with labels is gone for good.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be done, and change nothing.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on updating the index, until interrupted.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Index files and folders, redoing only what changed.

    With --index they all go into that index. Otherwise each PATH has its own, which `ask` and
    `search` find by the same PATH.
    """
    if dry_run and watch:
        raise UsageError("--watch would change the index, so it cannot go with --dry-run.")
    labels = {
        key: values[0] if len(values) == 1 else values
        for key, values in parse_pairs(metadata, "--metadata").items()
    }
    reports, locations = [], {}
    for source in sources:
        with options.open(source, may_be_gone=prune, trial=dry_run) as opened:
            with opened.read() as view:
                own_prefix = prefix_of(view, source) if prefix is None else prefix
            report = options.add(
                opened,
                source,
                may_be_empty=watch or dry_run or prune,
                all_notes=True,
                prefix=own_prefix,
                metadata=labels or None,
                pages=pages,
                prune=prune,
                dry_run=dry_run,
            )
        reports.append(report)
        if not dry_run:
            locations[str(source)] = opened.store.location
        if as_json:
            continue
        if dry_run:
            _print_expected(source, report)
        else:
            say(one_line(f"{source}: {summarise(report)} The index is at {opened.store.location}"))
    if as_json:
        print_json({**_merged(reports), "indexes": locations})
    if watch:
        _watch(sources, options, pages)


def _watch(sources: Sequence[Path], options: IndexOptions, pages: bool | None) -> None:
    sys.stdout.flush()
    with ExitStack() as stack:
        watchers = [
            options.watcher(stack.enter_context(options.open(source)), source, pages=pages)
            for source in sources
        ]
        note("Watching for changes. Stop with Ctrl-C.", style="dim")
        while True:
            sleep(max(watcher.pause for watcher in watchers))
            for watcher in watchers:
                watcher.step()


def _print_expected(source: Path, report: AddReport) -> None:
    new = sorted(set(report.added).difference(report.replaced))
    outcomes = {"add": new, "change": report.replaced, "relabel": report.relabelled}
    outcomes["remove"] = report.removed
    for verb, documents in outcomes.items():
        for document in documents:
            say((f"{verb:<8}", "dim"), one_line(document))
    for name, reason in report.skipped_paths.items():
        say((f"{'skip':<8}", "dim"), one_line(name), " ", (one_line(f"({reason})"), "dim"))
    counts = ", ".join(f"{verb} {len(documents):,}" for verb, documents in outcomes.items())
    expected = duration(report.expected_seconds or 0)
    kept = len(report.unchanged)
    say(one_line(f"{source}: Would {counts} and keep {kept:,}, in about {expected}."))


def _merged(reports: Sequence[AddReport]) -> dict[str, object]:
    lists = "added", "replaced", "relabelled", "unchanged", "removed", "advice"
    merged: dict[str, object] = {
        name: [each for report in reports for each in getattr(report, name)] for name in lists
    }
    for name in ("failed", "notes", "skipped_paths"):
        merged[name] = dict(ChainMap(*(getattr(report, name) for report in reports)))
    expected = [each.expected_seconds for each in reports if each.expected_seconds is not None]
    return merged | {
        "skipped": sum((Counter(report.skipped) for report in reports), Counter()),
        "expected_seconds": sum(expected) if expected else None,
    }


def move(
    old: Annotated[
        Path, typer.Argument(metavar="OLD", parser=path, help="The path as it was added.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW", parser=path, help="Where it is now.")],
    where: IndexLocation,
    as_json: JsonOption = False,
) -> None:
    """Say that an indexed path was renamed. Its labels, options and documents go with it."""
    cached = where.cache_path(new) if where.in_cache else None
    if cached and cached.exists():
        raise UsageError(f"{new} already has an index of its own, at {cached}.")
    with where.open_index(old, may_be_gone=True) as opened:
        moved = opened.move(old, new)
    if cached and opened.path:
        opened.path.rename(cached)
    if as_json:
        print_json(moved)
    else:
        say(one_line(f"Moved {old} to {new}, with {counted(len(moved), 'document')}."))


def info(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH", parser=path, help="The indexed file or folder.", show_default=False
        ),
    ] = None,
    *,
    where: IndexLocation,
    documents: Annotated[bool, typer.Option("--documents", help="List the documents too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Describe an index: its models, its size and what it holds."""
    with where.open_index(source) as opened:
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
