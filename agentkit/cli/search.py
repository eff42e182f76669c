"""`agentkit search`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from agentkit.cli.common import JsonOption, ModeOption
from agentkit.cli.documents import IndexOptions, SourceArgument
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.terminal import note, one_line, print_excerpt, print_json, say
from agentkit.errors import SourceError, UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.explanation import ExplainedHit
from agentkit.results.hits import Hit, PageHit, picture_notes
from agentkit.search.validation import check_search
from agentkit.templates.excerpts import lay_out, lay_out_hit, split_evidence

PREVIEW_CHARACTERS = 240
BAR_CHARACTERS = 10


def search(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A question or some keywords.")],
    source: SourceArgument = None,
    *,
    options: IndexOptions,
    pages: Annotated[bool, typer.Option("--pages", help="Find whole pages.")] = False,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of hits.")] = 5,
    mode: ModeOption = "hybrid",
    filters: FilterOption = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Save each hit's page or picture there as a highlighted PNG."
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show why each hit ranks where it does.")
    ] = False,
    expect: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Explain what became of the passage with these words."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the answering passages with their evidence, or with --pages the best pages."""
    # Whatever is wrong with the command comes out before the documents are indexed.
    check_search([query], k, mode)
    if (explain := explain or expect is not None) and pages:
        raise UsageError("--explain and --expect are for passages. Leave out --pages.")
    wanted = parse_filter(filters)
    with options.current(source, wanted, pages=None if pages else False) as (index, allowed):
        find = index.search_pages if pages else index.search
        why = (
            index.explain(query, k=k, mode=mode, filter=allowed, expected=expect)
            if explain
            else None
        )
        hits: Sequence[Hit | PageHit] = (
            [each.hit for each in why.hits] if why else find(query, k=k, mode=mode, filter=allowed)
        )
        images = _save_images(index, hits, query, save, options.password) if save else {}
        headers = [_header(index, hit) for hit in hits]
    if as_json:
        records = [asdict(hit) for hit in hits]
        for rank, record in enumerate(records, 1):
            if save:
                record["image"] = images.get(rank)
            if why:
                record |= asdict(why.hits[rank - 1])
                del record["hit"]
        if why and why.expected:
            note(one_line(why.expected))
        print_json(records)
        return
    for remark in why.remarks if why else ():
        say(one_line(remark), style="dim")
    if not hits:
        say("Nothing matches.")
    for rank, (hit, header) in enumerate(zip(hits, headers, strict=True), 1):
        _print_hit(rank, hit, header, images.get(rank))
        if why:
            _print_reasons(why.hits[rank - 1], why.scale)


def _header(index: ReadableIndex, hit: Hit | PageHit) -> str:
    """What a page's best passage is read under, since a page hit has no evidence to tell."""
    if isinstance(hit, Hit) or not hit.passages:
        return ""
    parsed, best = index.document(hit.document).parsed, hit.passages[0]
    starts, ends = parsed.sentences["start"], parsed.sentences["end"]
    context = parsed.outline.context(int(ends.searchsorted(best.start, side="right")))
    return "\n".join(parsed.text[starts[at] : ends[at]] for at in context if ends[at] <= best.start)


def _print_reasons(explained: ExplainedHit, scale: float) -> None:
    for caption, reasons in explained.main_reasons().items():
        say("   ", (caption, "dim"))
        for reason in reasons:
            raises = reason.contribution > 0
            bar = "-+"[raises] * round(BAR_CHARACTERS * abs(reason.contribution) / scale)
            say(
                f"   {reason.contribution:+6.2f} ",
                (f"{bar:{BAR_CHARACTERS}} ", "green" if raises else "red"),
                one_line(reason.meaning),
            )


def _print_hit(rank: int, hit: Hit | PageHit, header: str, image: Path | None) -> None:
    if rank > 1:
        say()
    weak = "  weak match" if hit.weak else ""
    say(
        f"{rank}. ",
        (one_line(hit.citation), "cyan"),
        (f"  score {hit.score:.2f}", "dim"),
        (weak, "yellow"),
    )
    if isinstance(hit, Hit):
        head, proof = split_evidence(hit.passage, hit.evidence)
        print_excerpt(lay_out_hit(hit.passage, hit, head))
        for span in proof:
            label = f"{span.role.replace('_', ' ')}, {span.cited_from(hit)}:"
            say("     ", (one_line(label), "dim"), " ", one_line(span.text))
    elif hit.passages:
        best = hit.passages[0].text
        print_excerpt(lay_out(best, context=header))
    else:
        text = " ".join(hit.text.split()) or "(no text)"
        cut = "…" if len(text) > PREVIEW_CHARACTERS else ""
        say("   ", one_line(text[:PREVIEW_CHARACTERS]), cut)
    for line in picture_notes(hit):
        say("   ", (one_line(line), "magenta"))
    if hit.newer:
        say("   ", (one_line(f"A later version exists: {hit.newer}"), "yellow"))
    if hit.copies:
        say("   ", (one_line(f"Also in {', '.join(hit.copies)}"), "dim"))
    if image:
        say("   ", (one_line(f"Saved as {image}"), "dim"))


def _save_images(
    index: ReadableIndex,
    hits: Sequence[Hit | PageHit],
    query: str,
    folder: Path,
    password: str | None,
) -> dict[int, Path]:
    from agentkit.display.highlighting import highlight

    folder.mkdir(parents=True, exist_ok=True)
    saved = {}
    for rank, hit in enumerate(hits, 1):
        try:
            image = highlight(index, hit, query, password=password)
        except (SourceError, UsageError) as error:
            note(one_line(f"No picture of hit {rank}: {error}"), style="yellow")
            continue
        # An id may hold anything, so it lends the file's name only its letters and digits.
        stem = re.sub(r"\W+", "-", PurePosixPath(hit.document).stem)[:50]
        place = (
            f"picture-{hit.picture.number}" if hit.picture and not hit.page else f"page-{hit.page}"
        )
        saved[rank] = folder / f"{rank}-{stem}-{place}.png"
        image.save(saved[rank])
    return saved
