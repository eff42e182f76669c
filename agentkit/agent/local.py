"""A transformers model in this process, as a LangChain chat model."""

import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from operator import eq
from threading import Event, Lock
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    convert_to_openai_messages,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ConfigDict, Field, PrivateAttr

from agentkit.agent.replies import read_reply
from agentkit.encoders.loading import load_transformer, locate, quiet_transformers
from agentkit.errors import ModelError


class LocalChatModel(BaseChatModel):
    """`model` is a hub id or a folder. It reads text only, and answers one call at a time.

    The key-value cache of the last call is kept, so each turn encodes only what is new.
    """

    model_config = ConfigDict(extra="forbid")

    model: str
    revision: str | None = None
    device: str | None = None
    max_tokens: int = Field(512, ge=1)
    temperature: float = Field(0.0, ge=0)
    trust_remote_code: bool = False

    _network: Any = PrivateAttr()
    _tokenizer: Any = PrivateAttr()
    _window: int = PrivateAttr()
    _held: tuple[list[int], Any] = PrivateAttr(([], None))
    _lock: Lock = PrivateAttr(default_factory=Lock)

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        from transformers import AutoModelForCausalLM, AutoTokenizer

        from agentkit.encoders.device import choose_device

        device, trust = choose_device(self.device), self.trust_remote_code
        try:
            folder, self.revision = locate(self.model, self.revision)
            with quiet_transformers():
                self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
            if not self._tokenizer.chat_template:
                raise ValueError("it has no chat template, so choose an instruction-tuned model")
            self._network = load_transformer(
                AutoModelForCausalLM, self.model, folder, device, trust_remote_code=trust
            )
        except (ModelError, OSError, ValueError) as error:
            # Without the loader's advice on presets, which do not choose a chat model.
            reason = " ".join(str(error.__cause__ or error).split())[:300]
            raise ModelError(f"Cannot load the chat model {self.model}: {reason}") from error
        self._window = self._network.config.get_text_config().max_position_embeddings
        self.profile = {
            "max_input_tokens": max(self._window - self.max_tokens, self._window // 2),
            "tool_calling": "tools" in str(self._tokenizer.chat_template),
        }

    @property
    def _llm_type(self) -> str:
        return "transformers"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self.model_dump(include={"model", "revision", "max_tokens", "temperature"})

    def bind_tools(
        self, tools: Sequence[Any], **options: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        if not (self.profile or {}).get("tool_calling"):
            raise ModelError(
                f"The chat template of {self.model} has no place for tools. agentkit.Agent can "
                'still use it, with tool_calls="auto".'
            )
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        message = self._reply(messages, options.get("tools"))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        """With tools the reply comes whole, since its calls are read from its text."""
        from transformers import TextIteratorStreamer

        tools = options.get("tools")
        pieces = TextIteratorStreamer(self._tokenizer, skip_prompt=True, skip_special_tokens=True)
        abandoned = Event()
        stop = [lambda *_, **__: abandoned.is_set()]
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(
                self._reply, messages, tools, streamer=pieces, stopping_criteria=stop
            )
            reply.add_done_callback(lambda _: pieces.on_finalized_text("", stream_end=True))
            try:
                for piece in pieces:
                    if not tools:
                        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
            finally:
                abandoned.set()
        whole = reply.result()
        rest = whole.model_dump(include={"tool_calls", "usage_metadata", "response_metadata"})
        yield ChatGenerationChunk(
            message=AIMessageChunk(content=whole.content if tools else "", **rest)
        )

    def _reply(self, messages: list[BaseMessage], tools: Any, **generation: Any) -> AIMessage:
        with self._lock:
            prompt = self._tokenizer.apply_chat_template(
                self._chat(messages), tools=tools, add_generation_prompt=True, return_dict=True
            )["input_ids"]
            room = min(self.max_tokens, self._window - len(prompt))
            if room < min(self.max_tokens, self._window // 8):
                raise ContextOverflowError(
                    f"The prompt has {len(prompt)} tokens, and the model holds {self._window}."
                )
            written = self._continue(prompt, room, **generation)
            text = self._tokenizer.decode(written, skip_special_tokens=True)
        message = AIMessage(
            text,
            usage_metadata={
                "input_tokens": len(prompt),
                "output_tokens": len(written),
                "total_tokens": len(prompt) + len(written),
            },
            response_metadata={
                "model_name": self.model,
                "finish_reason": "length" if len(written) == room else "stop",
            },
        )
        if tools:
            reply = read_reply(message, [tool["function"]["name"] for tool in tools], len(messages))
            message = message if reply.faults else reply.message
        return message

    def _chat(self, messages: list[BaseMessage]) -> list[dict[str, Any]]:
        """The messages as chat templates take them. Special tokens in their text are broken up."""
        special = re.compile("|".join(map(re.escape, self._tokenizer.all_special_tokens)) or "$^")
        chat = convert_to_openai_messages(messages)
        for turn in chat:
            if not isinstance(turn["content"], str):
                raise ModelError(f"The local model {self.model} is given text only.")
            turn["content"] = special.sub(lambda t: f"{t[0][0]} {t[0][1:]}", turn["content"])
            for call in turn.get("tool_calls", ()):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        return chat

    def _continue(self, prompt: list[int], room: int, **generation: Any) -> list[int]:
        import torch

        # Taken out first, so that an interrupted call leaves no half-written cache.
        (held, cache), self._held = self._held, ([], None)
        shared = sum(takewhile(bool, map(eq, held, prompt[:-1])))
        # A sliding or recurrent layer cannot be cropped.
        if not shared or not cache.is_croppable or any(cache.is_sliding):
            cache = None
        elif shared < cache.get_seq_length():
            cache.crop(shared - cache.get_seq_length())
        ids = torch.tensor([prompt], device=self._network.device)
        sampling = {"temperature": self.temperature} if self.temperature else {}
        with torch.inference_mode(), quiet_transformers():
            output = self._network.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                cache=cache,
                max_new_tokens=room,
                do_sample=bool(sampling),
                return_dict_in_generate=True,
                **sampling,
                **generation,
            )
        tokens: list[int] = output.sequences[0].tolist()
        if (cache := getattr(output, "cache", None)) is not None:
            self._held = (tokens[:-1], cache)
        return tokens[len(prompt) :]
