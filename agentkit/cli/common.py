"""The options that commands share, and how they find their index."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zlib import crc32

import typer

from agentkit.errors import UsageError
from agentkit.results.hits import Mode

if TYPE_CHECKING:
    from agentkit.index import Index

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
IndexOption = Annotated[
    Path | None,
    typer.Option(
        "--index",
        metavar="DIR",
        help="The index folder. Default: in your cache, by path and preset.",
    ),
]
PresetOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The models: cpu (default), multilingual, keyword (none), perplexity, "
        "perplexity-api or voyage-api.",
    ),
]
SentenceModelOption = Annotated[
    str | None, typer.Option(metavar="MODEL", help="A model id or folder to encode sentences.")
]
PageModelOption = Annotated[
    str | None, typer.Option(metavar="MODEL", help="A model id or folder to encode pages.")
]
DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda or mps. Default: the best there is.")
]
TrustOption = Annotated[
    bool, typer.Option("--trust-remote-code", help="Run the code that comes with a model.")
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding of text files, such as cp1251.")
]
PasswordOption = Annotated[
    str | None, typer.Option(metavar="TEXT", envvar="AGENTKIT_PASSWORD", help="Opens locked PDFs.")
]
OcrLanguageOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The language of scanned pages.")
]
ForceOcrOption = Annotated[
    bool | None,
    typer.Option(help="Read every page of a PDF by OCR, not from its text.", show_default=False),
]
ModeOption = Annotated[Mode, typer.Option(help="Rank by both vectors and keywords, or by one.")]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A chat model, such as openai:gpt-5 or local:NAME."),
]
BaseUrlOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The address of an OpenAI-compatible server for --model."),
]


def open_index(
    source: Path | None,
    index: Path | None,
    preset: str | None = None,
    *,
    may_be_gone: bool = False,
    stand_in: Path | None = None,
    collection: str | None = None,
    **options: Any,
) -> "Index":
    """Open the index named by `--index` or `--qdrant-url`, or else the cached one for `source`.

    Nothing is added, and without a source the index must exist. `options` go to `Index`, but for
    those that are None. With `stand_in`, a missing local index is made there instead.
    """
    from agentkit.index import Index, default_index_path
    from agentkit.sources import walk
    from agentkit.store.embedded import is_index

    # A folder of documents may hold a database of the same name as ours.
    if source is not None and is_index(source) and not walk(source).files:
        raise UsageError(f"{source} is an index, not documents. Write --index before it.")
    given = {name: value for name, value in options.items() if value is not None}
    if source is None or not source.exists():
        if source is not None and not may_be_gone:
            raise UsageError(f"There is no file or folder at {source}.")
        given["create"] = False
    if collection is not None:
        given["qdrant_options"] = {"collection": collection}
    if index is None and "qdrant_url" not in given:
        if source is None:
            raise UsageError("Name a file or folder of documents, or an index with --index.")
        index = default_index_path(source, preset)
        # An index keeps to its models, so each choice of them has its own place in the cache.
        if any(models := [given.get("sentence_model"), given.get("page_model")]):
            index = index.with_name(f"{index.name}-{crc32(ascii(models).encode()):08x}")
        if not (given.get("create", True) or index.exists()):
            raise UsageError(
                f"{source} has no index in the cache. Give the --preset and models, or the "
                "--index, with which it was indexed."
            )
    if stand_in is not None and given.get("create", True):
        given["create"] = False
        if "qdrant_url" not in given and index is not None and not is_index(index):
            index, given["create"] = stand_in, True
    return Index(index, preset=preset, **given)
