"""Makes the `Answer`: checks its quotes against the index, and records what it rests on."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from agentkit import sources
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer, Citation, Source
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter, FilterLike
from agentkit.store.protocol import FORCED_OCR, TEXT
from agentkit.versions.ranking import Versions

NOT_IN_INDEX = "The index does not hold this quote at this place."


def finish_answer(
    index: ReadableIndex | None,
    filter: Filter,
    *,
    citations: list[Citation],
    notes: Sequence[str] = (),
    **fields: Any,
) -> Answer:
    """The answer, with a note for each citation that a reader should not rely on."""
    if index is not None and citations:
        citations, fields["sources"] = check_sources(citations, index, filter)
        with index.read(filter) as view:
            newer = {name: Versions(view).newer(name) for name in fields["sources"]}
        notes = [
            *notes,
            *(f"{old} has a later version: {new}." for old, new in newer.items() if new),
        ]
    flags = [
        f"Citation {number} is not verified. {citation.problem}"
        if not citation.verified
        else f"What rests on citation {number} is {citation.support}. {citation.reason}"
        for number, citation in enumerate(citations, 1)
        if citation.wrong or citation.image_only or citation.support == "unconfirmed"
    ]
    return Answer(
        citations=citations, notes=[*notes, *flags], filter_digest=filter_digest(filter), **fields
    )


def filter_digest(filter: Filter) -> str:
    """A hash of the filter, which may itself list thousands of ids."""
    return hashlib.sha256(json.dumps(filter.to_json(), sort_keys=True).encode()).hexdigest()[:32]


def check_sources(
    citations: Iterable[Citation], index: ReadableIndex, filter: FilterLike
) -> tuple[list[Citation], dict[str, Source]]:
    """Flag quotes that the index does not hold, and record the cited documents' state."""
    citations = list(citations)
    names = list(dict.fromkeys(item.document for item in citations if item.document is not None))
    with index.read(filter) as view:
        stored = {document.info.id: document for document in view.load(names)}

    def checked(citation: Citation) -> Citation:
        if not citation.verified:
            return citation
        document = stored.get(citation.document or "")
        if document and citation.quote in document.parsed.text[citation.start : citation.end]:
            return citation
        return citation.flagged(NOT_IN_INDEX)

    recorded = {name: _source(document.info) for name, document in stored.items()}
    return [checked(citation) for citation in citations], recorded


def _source(info: DocumentInfo) -> Source:
    """How the stored text was read, which may have been by an earlier release."""
    version, *options = info.stages.get(TEXT, "").split() or [""]
    return Source(
        path=info.path,
        root=info.root,
        content_hash=info.content_hash,
        reader=int(version) if version.isdecimal() else sources.VERSION,
        force_ocr=FORCED_OCR in options,
    )
