"""The files behind indexed documents, from which their pages are rendered."""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.indexing.stamps import unchanged_file
from agentkit.results.documents import DocumentInfo
from agentkit.sources.common.files import saved
from agentkit.store.protocol import FORCED_OCR, TEXT, StoredDocument, View

if TYPE_CHECKING:
    from PIL.Image import Image


def has_page_images(info: DocumentInfo) -> bool:
    """Whether the document came from a file or an upload whose pages can be rendered."""
    return info.file_name is not None and sources.has_page_images(Path(info.file_name))


@contextmanager
def source_path(view: View, info: DocumentInfo, folder: Path | None = None) -> Iterator[Path]:
    """A file with exactly the bytes that were indexed. An upload's lasts until the block ends.

    `folder` is where the added files are on this machine, if they have moved.
    """
    if info.upload and (data := view.upload(info.id)) is not None:
        with saved(data, info.upload) as path:
            yield path
    elif info.path is None:
        raise SourceError("it came from no file")
    else:
        path = Path(info.path) if folder is None else folder / info.id.removeprefix(info.prefix)
        yield unchanged_file(info, path)


@dataclass(frozen=True, slots=True)
class PageFiles:
    """Where the files are on this machine, if they have moved, and the passwords given to `add`."""

    folder: Path | None = None
    # By added path, or by an upload's id.
    passwords: MutableMapping[str, str] = field(default_factory=dict, repr=False)
    # By id, the folders of the copies of uploads that `keep` has handed out.
    _copies: dict[str, TemporaryDirectory[str]] = field(default_factory=dict, repr=False)

    @contextmanager
    def open(self, view: View, info: DocumentInfo, *, pictures: bool = False) -> Iterator[Path]:
        """The file from which its pages, or `pictures`, are rendered, if it is unchanged."""
        if not (has_page_images(info) or (pictures and info.pictures)):
            raise SourceError(f"{info.id} has no page images: only its text is known.")
        with ExitStack() as stack:
            try:
                path = stack.enter_context(source_path(view, info, self.folder))
            except SourceError as error:
                raise SourceError(f"Cannot show the pages of {info.id}: {error}.") from error
            yield path

    def keep(self, info: DocumentInfo, path: Path) -> Path:
        """What `open` gave, as a file that lasts until `release`."""
        if not info.upload:
            return path
        folder = self._copies.get(info.id) or TemporaryDirectory(prefix="agentkit-")
        copy = Path(self._copies.setdefault(info.id, folder).name, info.content_hash, path.name)
        copy.parent.mkdir(exist_ok=True)
        return path.replace(copy)

    def release(self, documents: Iterable[str] | None = None) -> None:
        """Delete the copies of some uploads, or of all."""
        for document in list(self._copies) if documents is None else documents:
            if folder := self._copies.pop(document, None):
                folder.cleanup()

    def image(
        self, info: DocumentInfo, path: Path, page: int, password: str | None, max_pixels: int
    ) -> "Image":
        _check_page(info, page)
        password = password or self._password(info)
        [image] = sources.render_pages(path, [page], max_pixels=max_pixels, password=password)
        return image

    def picture(
        self, stored: StoredDocument, path: Path, number: int, password: str | None, max_pixels: int
    ) -> "Image":
        from agentkit.sources.pictures.pixels import PictureFile

        file = PictureFile(path, password=password or self._password(stored.info))
        return file.draw(stored.parsed.pictures[number - 1], max_pixels)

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
        if info.upload:
            return self.passwords.get(info.id)
        path = Path(info.path or "")
        return next(filter(None, map(self.passwords.get, map(str, [path, *path.parents]))), None)


def _check_page(info: DocumentInfo, page: int) -> None:
    if not 1 <= page <= info.pages:
        raise UsageError(f"{info.id} has no page {page}; its pages are 1 to {info.pages}.")
