"""The files behind indexed documents, from which their pages are drawn."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.indexing.stamps import unchanged_file
from agentkit.indexing.tasks import FORCED_OCR
from agentkit.results.documents import DocumentInfo
from agentkit.store.protocol import TEXT, StoredDocument

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, slots=True)
class PageFiles:
    """Where the files are on this machine, if they have moved, and each root's password."""

    folder: Path | None = None
    passwords: MutableMapping[str, str] = field(default_factory=dict, repr=False)

    def find(self, info: DocumentInfo) -> Path:
        """The document's file, provided that it is still as it was indexed."""
        if info.path is None or not sources.has_page_images(Path(info.path)):
            raise SourceError(f"{info.id} has no page images: only its text is known.")
        path = Path(info.path)
        if self.folder is not None:
            path = self.folder / info.id.removeprefix(info.prefix)
        try:
            return unchanged_file(info, path)
        except SourceError as error:
            raise SourceError(f"Cannot show the pages of {info.id}: {error}.") from error

    def image(
        self, info: DocumentInfo, path: Path, page: int, password: str | None, max_pixels: int
    ) -> "Image":
        _check_page(info, page)
        password = password or self._password(info)
        [image] = sources.render_pages(path, [page], max_pixels=max_pixels, password=password)
        return image

    def boxes(
        self,
        document: StoredDocument,
        path: Path,
        page: int,
        spans: Sequence[tuple[int, int]],
        size: tuple[int, int],
        *,
        password: str | None,
        ocr_language: str | None,
    ) -> list[list[sources.Box]]:
        _check_page(document.info, page)
        password = password or self._password(document.info)
        text = document.parsed.text[slice(*document.parsed.pages[page - 1])]
        forced = FORCED_OCR in document.info.stages.get(TEXT, "")
        return sources.span_boxes(
            path,
            page,
            text,
            spans,
            size,
            password=password,
            ocr_language=ocr_language,
            force_ocr=forced,
        )

    def _password(self, info: DocumentInfo) -> str | None:
        path = Path(info.path or "")
        return next(filter(None, map(self.passwords.get, map(str, [path, *path.parents]))), None)


def _check_page(info: DocumentInfo, page: int) -> None:
    if not 1 <= page <= info.pages:
        raise UsageError(f"{info.id} has no page {page}; its pages are 1 to {info.pages}.")
