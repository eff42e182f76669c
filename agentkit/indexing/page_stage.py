"""The last stage: the page vectors that documents still lack, committed a few pages at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agentkit import sources
from agentkit.encoders.pages import VERSION, PageEncoder, encode_pages
from agentkit.errors import SourceError
from agentkit.indexing.models import Models
from agentkit.indexing.progress import Listener, Meter
from agentkit.indexing.stamps import unchanged_file
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter
from agentkit.store.protocol import PAGES, Store, Writer


def lacking_pages(documents: Iterable[DocumentInfo]) -> list[DocumentInfo]:
    return [info for info in documents if info.pages and info.stages.get(PAGES) != VERSION]


@dataclass(slots=True)
class PageStage:
    store: Store
    writer: Writer
    models: Models
    password: str | None
    report: AddReport

    def run(self, documents: list[DocumentInfo], listener: Listener | None) -> None:
        encoder = self.models.page_encoder()
        if encoder is None:
            return
        self.models.save(self.writer, page_identity=encoder.identity)
        done = {info.id: self.writer.resume_pages(info.id, VERSION) for info in documents}
        total = sum(info.pages - done[info.id] for info in documents)
        meter = Meter(listener, "encoding pages", "pages", total)
        for info in documents:
            try:
                self._encode(encoder, info, done[info.id], meter)
            except SourceError as error:
                self.report.failed[info.id] = f"its text is indexed, but not its pages: {error}"

    def _encode(self, encoder: PageEncoder, info: DocumentInfo, first: int, meter: Meter) -> None:
        with self.store.read(Filter()) as view:
            [document] = view.load([info.id])
        path = None
        if encoder.reads_images and info.path and sources.has_page_images(Path(info.path)):
            path = unchanged_file(info, Path(info.path))
        for vectors in encode_pages(
            encoder,
            document.parsed,
            path=path,
            password=self.password,
            pool_factor=self.models.settings.pool_factor,
            first=first,
            name=info.id,
        ):
            self.writer.append_pages(info.id, VERSION, first, vectors)
            first += len(vectors)
            meter.advance(len(vectors), stored=vectors.codes.nbytes)
