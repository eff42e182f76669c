"""What a question continues from: a chat's messages, or an earlier answer."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.prompt_values import PromptValue

from agentkit.agent.finishing import filter_digest
from agentkit.agent.quoting import checked_question
from agentkit.agent.transcript import Entry, Transcript, UserTurn
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer
from agentkit.results.filter import Filter
from agentkit.sources.common.decoding import whole_characters

AgentInput: TypeAlias = str | Sequence[MessageLikeRepresentation] | PromptValue | Mapping[str, Any]


def read_input(given: AgentInput) -> tuple[list[Entry], str]:
    """The turns of a chat, ending with its question, and the text of its system messages.

    Only text is taken. Tool calls and their results belong to whichever agent made them.
    """
    if isinstance(given, Mapping):
        if "messages" not in given:
            raise UsageError('As a mapping, the input needs the key "messages".')
        given = given["messages"]
    if isinstance(given, str):
        return [UserTurn(checked_question(given))], ""
    try:
        messages = convert_to_messages(given)
    except (ValueError, TypeError, NotImplementedError) as error:
        reason = str(error).partition("\n")[0]
        raise UsageError(f"Give a question, or a list of chat messages. {reason}") from error
    if not messages or messages[-1].type != "human":
        raise UsageError("The last message must be the user's question.")
    turns: list[Entry] = []
    for message in messages[:-1]:
        text = whole_characters(str(message.text))
        if text.strip() and message.type == "human":
            turns.append(UserTurn(text))
        # A greeting is left out, since some providers want the user to speak first.
        elif text.strip() and turns and isinstance(message, AIMessage) and not message.tool_calls:
            turns.append(AIMessage(text))
    system = "\n".join(message.text for message in messages if message.type == "system")
    return [*turns, UserTurn(checked_question(str(messages[-1].text)))], system


def continued(after: Answer, allowed: Filter, index: ReadableIndex | None) -> Transcript:
    """The conversation that led to the answer, provided that it is under the same filter."""
    if after.filter_digest is None:
        may_continue = not allowed or _is_visible(after, allowed, index)
    else:
        may_continue = after.filter_digest == filter_digest(allowed)
    if not may_continue:
        raise UsageError("That answer was given under another filter, so it cannot continue.")
    if isinstance(after.conversation, Transcript):
        return after.conversation.copy()
    # A saved answer holds no results.
    return Transcript(allowed, [UserTurn(after.question), AIMessage(after.text or "…")])


def _is_visible(answer: Answer, allowed: Filter, index: ReadableIndex | None) -> bool:
    """For an answer saved without its filter: whether this one passes all of its documents."""
    documents = sorted({*answer.sources, *(passage.document for passage in answer.read)})
    if index is None or not documents:
        return False
    with index.read(allowed & Filter.parse({"document": documents})) as view:
        return view.document_count() == len(documents)
