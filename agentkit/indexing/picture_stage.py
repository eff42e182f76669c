"""The stage after the text: the words and the vectors that pictures still lack."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from agentkit.errors import ModelError, SourceError
from agentkit.indexing.extraction import Extraction, ReadOptions
from agentkit.indexing.page_files import source_path
from agentkit.indexing.progress import StageMeter
from agentkit.indexing.stamps import unchanged_file
from agentkit.indexing.tasks import ReadTask
from agentkit.indexing.text_stage import TextStage
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import TermTable
from agentkit.sources import Parsed
from agentkit.store.codec import with_page_stage
from agentkit.store.protocol import PICTURE_WORDS, PICTURES

if TYPE_CHECKING:
    from PIL.Image import Image

    from agentkit.encoders.images import ImageTextEncoder

_DONE, _BEGUN = "1", "begun"
# Pictures to a commit, which is the most work that an interruption loses in a long document.
_BATCH = 48


def lacking_pictures(documents: Iterable[DocumentInfo], *, vectors: bool) -> list[DocumentInfo]:
    """Those whose pictures still lack their `vectors`, or else their words."""
    stage = PICTURES if vectors else PICTURE_WORDS
    return [info for info in documents if info.pictures and info.stages.get(stage) != _DONE]


@dataclass(slots=True)
class PictureStage:
    """A picture's words change its document's text, so `text` stores each document again."""

    text: TextStage

    def run(self) -> None:
        """Finish the pictures of the request's documents. What has to wait is reported."""
        text, report = self.text, self.text.report
        encoder, unencoded = None, lacking_pictures(text.current.values(), vectors=True)
        try:
            encoder = text.models.picture_encoder() if unencoded else None
        except ModelError as error:
            waiting = f"its pictures wait for the image model, until the next add: {error}"
            for info in unencoded:
                report.notes.setdefault(info.id, []).append(waiting)
        if encoder:
            text.models.save(text.writer, picture_identity=encoder.identity)
        lacking = lacking_pictures(text.current.values(), vectors=encoder is not None)
        if not lacking:
            return
        meter = StageMeter(
            text.listener, "reading pictures", "pictures", sum(i.pictures for i in lacking)
        )
        for info in lacking:
            try:
                with ExitStack() as stack:
                    with text.store.read(Filter()) as view:
                        parsed = view.load([info.id])[0].parsed
                        path = stack.enter_context(source_path(view, info))
                    for later in self._read(parsed, path, encoder, meter):
                        if not info.upload:
                            unchanged_file(info, path)
                        self._store(text.current[info.id], later, path)
            except (SourceError, ModelError) as error:
                report.notes.setdefault(info.id, []).append(f"its pictures wait: {error}")

    def _read(
        self, parsed: Parsed, path: Path, encoder: "ImageTextEncoder | None", meter: StageMeter
    ) -> Iterator[Parsed]:
        """The document after each batch of its pictures."""
        from agentkit.sources.pictures.pixels import PictureFile, read_pictures

        rows = [] if parsed.picture_vectors is None else list(parsed.picture_vectors)
        unread = [each for each in parsed.pictures if each.needs_ocr]
        pending = list(parsed.pictures[len(rows) :]) if encoder else unread
        meter.advance(len(parsed.pictures) - len(pending))
        request, language = self.text.request, self.text.models.settings.ocr_language
        file = PictureFile(path, password=request.password, encoding=request.encoding)

        def encode(image: "Image | None") -> None:
            if encoder:
                blank = np.zeros(encoder.identity.width)
                rows.append(blank if image is None else encoder.encode_images([image])[0])
            meter.advance(1)

        # Even with none pending, the document is stored once, which marks the stage as done.
        for first in range(0, max(len(pending), 1), _BATCH):
            parsed = read_pictures(parsed, file, pending[first : first + _BATCH], language, encode)
            yield replace(parsed, picture_vectors=np.array(rows, np.float16) if rows else None)

    def _store(self, info: DocumentInfo, parsed: Parsed, path: Path) -> None:
        stages = dict(with_page_stage(info, None).stages)
        if not any(each.needs_ocr for each in parsed.pictures):
            stages[PICTURE_WORDS] = _DONE
        if (vectors := parsed.picture_vectors) is not None:
            stages[PICTURES] = _DONE if len(vectors) == info.pictures else _BEGUN
        task = ReadTask(replace(info, stages=stages), info, path, 0, ReadOptions())
        terms = TermTable.build(parsed, info.id.removeprefix(info.prefix))
        # The document is not newly added, so only failures and new notes are reported.
        own, report = AddReport(), self.text.report
        replace(self.text, report=own).commit([(task, Extraction(parsed, terms))])
        if reason := own.failed.get(info.id):
            raise SourceError(reason)
        if notes := [note for note in parsed.notes if note not in info.notes]:
            report.notes.setdefault(info.id, []).extend(notes)
