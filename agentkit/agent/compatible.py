"""The client for OpenAI-compatible servers, whose reasoning models need their thoughts back."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI

from agentkit.agent.replies import REASONING_FIELDS

# By call id, what Gemini's compatible endpoint adds to a tool call: its thought signature.
_EXTRAS = "tool_call_extras"


class CompatibleChatModel(ChatOpenAI):
    """Keeps the fields of a reply that OpenAI does not define, which `ChatOpenAI` drops."""

    def _create_chat_result(self, response: Any, *args: Any, **options: Any) -> ChatResult:
        result = super()._create_chat_result(response, *args, **options)
        reply = response if isinstance(response, dict) else response.model_dump(warnings=False)
        for generation, choice in zip(result.generations, reply["choices"], strict=True):
            generation.message.additional_kwargs |= _own_fields(choice["message"])
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], *args: Any, **options: Any
    ) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **options)
        if generation is not None and chunk.get("choices"):
            delta = chunk["choices"][0].get("delta") or {}
            generation.message.additional_kwargs |= _own_fields(delta)
        return generation

    def _get_request_payload(self, input_: LanguageModelInput, **options: Any) -> dict[str, Any]:
        payload: dict[str, Any] = super()._get_request_payload(input_, **options)
        messages = self._convert_input(input_).to_messages()
        for sent, message in zip(payload.get("messages", ()), messages, strict=False):
            kept = message.additional_kwargs
            sent |= {name: kept[name] for name in REASONING_FIELDS if name in kept}
            for call in sent.get("tool_calls", ()):
                if extra := kept.get(_EXTRAS, {}).get(call["id"]):
                    call["extra_content"] = extra
        return payload


def _own_fields(message: Mapping[str, Any]) -> dict[str, Any]:
    names = (*REASONING_FIELDS, "refusal")
    fields = {name: message[name] for name in names if message.get(name) is not None}
    calls = message.get("tool_calls") or ()
    extras = {call.get("id"): call["extra_content"] for call in calls if call.get("extra_content")}
    return fields | ({_EXTRAS: extras} if extras else {})
