"""The last stage: the page vectors that documents still lack, committed a few pages at a time."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from agentkit.encoders.pages import VERSION, PageEncoder, encode_pages
from agentkit.encoders.pages.words import WordPages
from agentkit.errors import SourceError
from agentkit.indexing.models import Models
from agentkit.indexing.page_files import has_page_images, source_path
from agentkit.indexing.progress import Listener, StageMeter
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.maxsim import PageVectors
from agentkit.store.protocol import PAGES, Store, Writer


def lacking_pages(documents: Iterable[DocumentInfo]) -> list[DocumentInfo]:
    return [info for info in documents if info.pages and info.stages.get(PAGES) != VERSION]


@dataclass(slots=True)
class PageStage:
    """Encodes each document's pages, from the first that has no vectors yet."""

    store: Store
    writer: Writer
    models: Models
    password: str | None
    report: AddReport
    # By id and then by text, the page vectors that edited documents had.
    earlier_pages: dict[str, dict[str, PageVectors]]

    def run(self, documents: list[DocumentInfo], listener: Listener | None) -> None:
        encoder = self.models.page_encoder()
        if encoder is None:
            return
        self.models.save(self.writer, page_identity=encoder.identity)
        done = {info.id: self.writer.resume_pages(info.id, VERSION) for info in documents}
        total = sum(info.pages - done[info.id] for info in documents)
        meter = StageMeter(listener, "encoding pages", "pages", total)
        for info in documents:
            try:
                self._encode(encoder, info, done[info.id], meter)
            except SourceError as error:
                self.report.failed[info.id] = f"its text is indexed, but not its pages: {error}"

    def _encode(
        self, encoder: PageEncoder, info: DocumentInfo, first: int, meter: StageMeter
    ) -> None:
        with ExitStack() as stack:
            with self.store.read(Filter()) as view:
                [document] = view.load([info.id])
                drawn = encoder.reads_images and has_page_images(info)
                path = stack.enter_context(source_path(view, info)) if drawn else None
            encode = partial(
                encode_pages,
                encoder,
                path=path,
                password=self.password,
                pool_factor=self.models.settings.pool_factor,
                name=info.id,
            )
            # Only a model that reads each page's text alone gives equal texts equal vectors.
            known = {} if drawn or isinstance(encoder, WordPages) else self.earlier_pages
            parsed, earlier = document.parsed, known.pop(info.id, {})
            texts = [parsed.text[start:end] for start, end in parsed.pages[first:]]
            for is_known, group in groupby(texts, earlier.__contains__):
                run = list(group)
                if is_known:
                    batches: Iterable[PageVectors] = [
                        PageVectors.concatenate([earlier[t] for t in run])
                    ]
                else:
                    batches = encode(
                        replace(parsed, pages=parsed.pages[: first + len(run)]), first=first
                    )
                for vectors in batches:
                    self.writer.append_pages(info.id, VERSION, first, vectors)
                    first += len(vectors)
                    meter.advance(len(vectors), stored=vectors.codes.nbytes)
