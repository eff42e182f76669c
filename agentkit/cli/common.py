"""The options that commands share, and how they find their index."""

import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zlib import crc32

import typer

from agentkit import agent
from agentkit.errors import UsageError
from agentkit.index import Index, default_index_path
from agentkit.results.hits import Mode
from agentkit.sources import walk
from agentkit.store.embedded import is_index

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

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
ModeOption = Annotated[Mode, typer.Option(help="Rank by both vectors and keywords, or by one.")]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A chat model, such as openai:gpt-5 or local:NAME."),
]
BaseUrlOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The address of an OpenAI-compatible server for --model."),
]


CorpusOption = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The documents that the questions are about.")
]
RankerOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A ranker from `agentkit train ranker`.")
]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each parameter that is a dataclass as one option for each of its fields."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }

    def run(**arguments: Any) -> None:
        for name, kind in groups.items():
            values = {field.name: arguments.pop(field.name) for field in fields(kind)}
            arguments[name] = kind(**{k: v for k, v in values.items() if v is not None})
        command(**arguments)

    own = [parameter for parameter in parameters if parameter.name not in groups]
    shared = [_as_option(field) for kind in groups.values() for field in fields(kind)]
    run.__doc__ = command.__doc__
    vars(run)["__signature__"] = inspect.Signature([*own, *shared])
    return run


def _as_option(field: Field[Any]) -> inspect.Parameter:
    kind, default = (list[int] | None, None) if field.default == () else (field.type, field.default)
    if "help" in field.metadata:  # Training's settings are declared without typer.
        kind = Annotated[kind, typer.Option(help=field.metadata["help"])]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, keyword, default=default, annotation=kind)


def chat_model(model: str | None, base_url: str | None) -> "BaseChatModel | None":
    """The model that `--model` and `--base-url` name, if they name one."""
    if base_url and not model:
        raise UsageError("--base-url needs --model, the name of a model on that server.")
    return agent.load_chat_model(model, base_url=base_url) if model else None


@dataclass(frozen=True, kw_only=True)
class IndexLocation:
    """The options that say which index a command means."""

    location: IndexOption = None
    preset: PresetOption = None
    sentence_model: SentenceModelOption = None
    page_model: PageModelOption = None
    qdrant_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The Qdrant server that holds the index.")
    ] = None
    collection: Annotated[
        str | None, typer.Option(metavar="NAME", help="The index's name on that server.")
    ] = None

    @property
    def in_cache(self) -> bool:
        return not (self.location or self.qdrant_url)

    def cache_path(self, source: Path) -> Path:
        """An index keeps to its models, so each choice of them has its own place in the cache."""
        path, models = (
            default_index_path(source, self.preset),
            [self.sentence_model, self.page_model],
        )
        suffix = f"-{crc32(ascii(models).encode()):08x}" if any(models) else ""
        return path.with_name(path.name + suffix)

    def open_index(
        self,
        source: Path | None,
        *,
        create: bool = False,
        may_be_gone: bool = False,
        stand_in: Path | None = None,
    ) -> Index:
        """Open the index named by `--index` or `--qdrant-url`, or else the cached one for `source`.

        With `create`, a missing index is made for a source that exists. With `stand_in` as well,
        it is made in that folder, and never in its own place.
        """
        # A folder of documents may hold a database of the same name as ours.
        if source is not None and is_index(source) and not walk(source).files:
            raise UsageError(f"{source} is an index, not documents. Write --index before it.")
        if source is not None and not (source.exists() or may_be_gone):
            raise UsageError(f"There is no file or folder at {source}.")
        path, create = self.location, create and source is not None and source.exists()
        if self.in_cache:
            if source is None:
                raise UsageError("Name a file or folder of documents, or an index with --index.")
            path = self.cache_path(source)
            if not (create or path.exists()):
                raise UsageError(
                    f"{source} has no index in the cache. Give the --preset and models, or the "
                    "--index, with which it was indexed."
                )
        if stand_in and create:
            create = not self.qdrant_url and path is not None and not is_index(path)
            path = stand_in if create else path
        accepted = inspect.signature(Index).parameters
        given = {k: v for k, v in vars(self).items() if k in accepted and v is not None}
        if self.collection is not None:
            given["qdrant_options"] = {"collection": self.collection}
        return Index(path, create=create, **given)
