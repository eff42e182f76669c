"""Makes the vectors of a batch of documents, and reuses those that an edit left valid."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import numpy as np

from agentkit.encoders.blocks import ChunkBlock, split_blocks
from agentkit.encoders.pages import VERSION as PAGE_VERSION
from agentkit.encoders.pages.streaming import stored_form
from agentkit.encoders.pages.words import WordPages, sentence_pages
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.encoders.sentences import encode_sentences, sections
from agentkit.indexing.models import Models
from agentkit.indexing.progress import Listener, StageMeter
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import Quantized
from agentkit.sources import Parsed
from agentkit.store.protocol import PAGES, SENTENCES, StoredDocument, View, Writer

# A document's sentence vectors, and its page vectors if they were made too.
_Encoded = tuple[Quantized, PageVectors | None]
# The version of the sentence stage that gave an encoder each document whole.
_UNCUT_VERSION = "1"


@dataclass(slots=True)
class BatchEncoder:
    """One batch. `pages` is the option of `add`."""

    models: Models
    writer: Writer
    pages: bool | None
    listener: Listener | None
    # Filled for the page stage: edited documents' page vectors, by id and then by page text.
    earlier_pages: dict[str, dict[str, PageVectors]]
    _earlier: dict[str, tuple[StoredDocument, PageVectors | None]] = field(default_factory=dict)
    _known_blocks: dict[ChunkBlock, Quantized] = field(default_factory=dict)
    _known_pages: dict[Hashable, PageVectors] = field(default_factory=dict)

    def remember(self, view: View, documents: Sequence[str]) -> None:
        """Load the stored versions of documents that are about to be replaced."""
        for old in view.load(documents):
            self._earlier[old.info.id] = old, view.page_vectors(old.info.id)

    def run(
        self, documents: list[StoredDocument]
    ) -> tuple[list[StoredDocument], dict[str, tuple[str, PageVectors]]]:
        """Encode what has changed. If no text has changed, no model is loaded.

        Args:
            documents: As they were read, without vectors.

        Returns:
            The documents with their sentence vectors, and by id the page vectors that were kept or
            made on the way, each with its version.
        """
        vectors, pages = {}, {}
        for new in (each for each in documents if each.info.id in self._earlier):
            old, old_pages = self._earlier[name := new.info.id]
            if _same_text(old, new):
                if old_pages is not None and old.parsed.pages == new.parsed.pages:
                    pages[name] = old.info.stages[PAGES], old_pages
                if old.vectors is not None and _same_sentences(old, new):
                    vectors[name] = old.vectors
            elif old_pages is not None and old.info.stages[PAGES] == PAGE_VERSION:
                texts = (old.parsed.text[start:end] for start, end in old.parsed.pages)
                self.earlier_pages[name] = dict(zip(texts, _each_page(old_pages), strict=True))
        lacking = [each for each in documents if each.info.id not in vectors]
        if lacking and (encoder := self.models.sentence_encoder()):
            for name, (sentences, made) in self._encode_all(encoder, lacking).items():
                vectors[name] = sentences
                if made is not None:
                    pages[name] = PAGE_VERSION, made
        return [replace(each, vectors=vectors.get(each.info.id)) for each in documents], pages

    def _encode_all(
        self, encoder: SentenceEncoder, documents: list[StoredDocument]
    ) -> dict[str, _Encoded]:
        paged = self.pages is not False and any(each.parsed.pages for each in documents)
        words = self.models.shared_page_encoder() if paged else None
        for new in (each for each in documents if each.info.id in self._earlier):
            self._learn(encoder, words, *self._earlier[new.info.id], new.info.stages[SENTENCES])
        parts = {each.info.id: sections(each.parsed) for each in documents}
        short = {name: only for name, (only, *others) in parts.items() if not others}
        encoded = self._encode(encoder, words, short)
        for name in (name for name in parts if name not in short):
            encoded[name] = self._encode_long(encoder, words, name, parts[name])
        identities = {"page_identity": words.identity} if words else {}
        self.models.save(self.writer, sentence_identity=encoder.identity, **identities)
        return encoded

    def _learn(
        self,
        encoder: SentenceEncoder,
        words: WordPages | None,
        old: StoredDocument,
        pages: PageVectors | None,
        version: str,
    ) -> None:
        """Cache a stored document's vectors, keyed by the text that they depend on."""
        parts, made = sections(old.parsed), old.info.stages.get(SENTENCES)
        blocks = [block for part in parts for block in split_blocks(encoder, part)]
        cut_alike = len(blocks) == 1 or getattr(encoder, "context_tokens", None) == 0
        if old.vectors is None or not (made == version or (made == _UNCUT_VERSION and cut_alike)):
            return
        bounds = pairwise(accumulate((block.sentences for block in blocks), initial=0))
        for block, (start, end) in zip(blocks, bounds, strict=True):
            rows = Quantized(old.vectors.codes[start:end], old.vectors.scales[start:end])
            self._known_blocks[block] = rows
        if words and pages is not None and old.info.stages[PAGES] == PAGE_VERSION:
            keys = [key for part in parts for key, _ in _page_keys(encoder, old.info.id, part)]
            self._known_pages |= zip(keys, _each_page(pages), strict=True)

    def _encode(
        self, encoder: SentenceEncoder, words: WordPages | None, documents: dict[str, Parsed]
    ) -> dict[str, _Encoded]:
        names, parsed = list(documents), list(documents.values())
        if words is None or not documents:
            found = zip(names, encode_sentences(encoder, parsed, self._known_blocks), strict=True)
            return {name: (sentences, None) for name, sentences in found}
        keys = {name: _page_keys(encoder, name, documents[name]) for name in names}
        # A page's vectors are means over all of its blocks, so a changed page needs each of them.
        known = dict(self._known_blocks)
        for key, blocks in (page for pages in keys.values() for page in pages):
            for block in blocks if key not in self._known_pages else ():
                known.pop(block, None)
        encoded, factor = {}, self.models.settings.pool_factor
        both = zip(names, words.encode_documents(parsed, names, known), strict=True)
        for name, (sentences, made) in both:
            pages = [
                self._known_pages.get(key) or stored_form([page], factor)
                for (key, _), page in zip(keys[name], made, strict=True)
            ]
            encoded[name] = sentences, PageVectors.concatenate(pages) if pages else None
        return encoded

    def _encode_long(
        self, encoder: SentenceEncoder, words: WordPages | None, name: str, parts: list[Parsed]
    ) -> _Encoded:
        total = sum(len(part.sentences) for part in parts)
        meter = StageMeter(self.listener, "encoding a long document", "sentences", total)
        sentences, pages = [], []
        for part in parts:
            vectors, page_vectors = self._encode(encoder, words, {name: part})[name]
            sentences.append(vectors)
            pages += [] if page_vectors is None else [page_vectors]
            meter.advance(len(vectors), stored=vectors.codes.nbytes)
        joined = Quantized(
            np.concatenate([each.codes for each in sentences]),
            np.concatenate([each.scales for each in sentences]),
        )
        return joined, PageVectors.concatenate(pages) if pages else None


def _same_text(old: StoredDocument, new: StoredDocument) -> bool:
    """Whether the same bytes were read again in a new way, with the same result."""
    before, now = ((d.info.content_hash, d.parsed.title, d.parsed.text) for d in (old, new))
    return before == now


def _same_sentences(old: StoredDocument, new: StoredDocument) -> bool:
    before, now = (each.parsed.sentences[["start", "end"]] for each in (old, new))
    same_version = old.info.stages.get(SENTENCES) == new.info.stages.get(SENTENCES)
    return same_version and np.array_equal(before, now)


def _page_keys(
    encoder: SentenceEncoder, name: str, document: Parsed
) -> list[tuple[Hashable, list[ChunkBlock]]]:
    """For each page, all that its word vectors depend on, and the blocks that it touches."""
    parts: list[list[tuple[ChunkBlock, tuple[int, ...]]]] = [[] for _ in document.pages]
    pages = iter(sentence_pages(document).tolist())
    for block in split_blocks(encoder, document) if document.pages else ():
        for page, rows in groupby(zip(range(block.sentences), pages, strict=False), itemgetter(1)):
            if page >= 0:
                parts[page].append((block, tuple(row for row, _ in rows)))
    return [((name, document.title, *page), [block for block, _ in page]) for page in parts]


def _each_page(vectors: PageVectors) -> list[PageVectors]:
    pages = np.split(vectors.codes, np.cumsum(vectors.lengths)[:-1])
    return [
        PageVectors(codes, vectors.lengths[at : at + 1], vectors.scales[at : at + 1])
        for at, codes in enumerate(pages)
    ]
