"""Answers without a model, by quoting the best hit and its evidence. It needs no LangChain."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from agentkit.agent.finishing import finish_answer
from agentkit.agent.follow_ups import NO_MODEL_IN_CHAT, chat_scope
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer, AnswerUsage, Citation, Step
from agentkit.results.filter import Filter
from agentkit.results.hits import Mode
from agentkit.results.passage import Passage
from agentkit.search.validation import MAX_QUERY_CHARACTERS
from agentkit.sources.common.decoding import whole_characters
from agentkit.templates.excerpts import split_evidence

QUOTING = "Quoting the best match. No language model was used."
WEAK = "Nothing matches well: this is only the nearest thing found, and may not be the answer."
NOTHING = "Nothing in the documents matches the question."


def checked_question(question: str) -> str:
    question = whole_characters(question)
    if not question.strip():
        raise UsageError("The question is empty.")
    if len(question) > MAX_QUERY_CHARACTERS:
        raise UsageError(f"A question may have {MAX_QUERY_CHARACTERS:,} characters at most.")
    return question


def quote(
    index: ReadableIndex,
    question: str,
    *,
    filter: Filter,
    k: int = 5,
    mode: Mode = "hybrid",
    earlier: Sequence[str] = (),
) -> Answer:
    """Search once, and quote what comes first. `earlier` are the chat's questions before it."""
    question, started = checked_question(question), monotonic()
    scope = chat_scope(index, question, earlier, filter, mode) if earlier else filter
    hits = tuple(map(Passage.of, index.search(question, k=k, mode=mode, filter=scope)))
    fields = quoted(hits)
    if earlier:
        fields["notes"] = [*fields.get("notes", ()), NO_MODEL_IN_CHAT]
    search = Step(
        kind="tool",
        turn=0,
        tool="search_evidence",
        arguments={"query": question},
        passages=hits,
        searches=1,
    )
    return finish_answer(
        index,
        filter,
        question=question,
        search_calls=1,
        usage=AnswerUsage(seconds=round(monotonic() - started, 3)),
        trace=[search],
        **fields,
    )


def quoted(hits: Sequence[Passage], why: str = QUOTING) -> dict[str, Any]:
    """The fields of an answer that quotes each subject's best hit. `why` is its first note."""
    if not hits:
        return {"text": NOTHING, "citations": [], "stop_reason": "no_match", "abstained": True}
    best = hits[0]
    chosen = [best, *(hit for hit in hits[1:] if hit.subquestion)]
    return {
        "text": "\n\n".join(hit.text for hit in chosen),
        "citations": [
            Citation.of(passage, chosen_by="search", weak=hit.weak)
            for hit in chosen
            for passage in (_with_table_head(hit), *hit.evidence)
        ],
        "stop_reason": "weak_match" if best.weak else "quoted",
        "notes": [why, WEAK] if best.weak else [why],
    }


def _with_table_head(hit: Passage) -> Passage:
    head = "\n".join(each.text for each in split_evidence(hit, hit.evidence)[0])
    return hit.model_copy(update={"context": hit.context or head})
