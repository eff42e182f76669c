"""Runs the loop, blocking or async. The loop is a generator that yields the calls to make."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextvars import copy_context
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Event, Thread
from time import monotonic, sleep
from typing import Any, TypeAlias, TypeVar

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import patch_config, run_in_executor

from agentkit.results.answer import Answer, Step, Token

STEP_EVENT = "agentkit_step"


class OutOfTime(Exception):
    """The outcome of a call that was abandoned at the deadline."""


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a model or tool. With `on_chunk`, which makes tokens of a chunk, it is streamed."""

    runnable: Runnable[Any, Any]
    input: Any
    configurable: dict[str, Any] = field(default_factory=dict)
    on_chunk: Callable[[Any], list[Token]] | None = None


@dataclass(frozen=True, slots=True)
class CallBatch:
    """Calls to make at once. The loop is sent each one's result or exception, in order.

    The result of a streamed call is the list of its chunks.
    """

    calls: list[Call]
    timeout: float | None


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


T = TypeVar("T")
AgentEvent: TypeAlias = Step | Token | Answer
# A part of the loop. It yields calls, pauses and events, and is sent the outcomes of the calls.
Work: TypeAlias = Generator[CallBatch | Pause | Step | Token, Any, T]


def _advance(work: Work[Answer], outcomes: list[Any]) -> CallBatch | Pause | AgentEvent:
    try:
        return work.send(outcomes or None)
    except StopIteration as end:
        answer: Answer = end.value
        return answer


def drive(work: Work[Answer], config: RunnableConfig) -> Iterator[AgentEvent]:
    outcomes: list[Any] = []
    while not isinstance(event := _advance(work, outcomes), Answer):
        outcomes = []
        if isinstance(event, CallBatch):
            outcomes = [OutOfTime() for _ in event.calls]
            yield from _run(event, config, outcomes)
        elif isinstance(event, Pause):
            sleep(event.seconds)
        else:
            if isinstance(event, Step):
                dispatch_custom_event(STEP_EVENT, event, config=config)
            yield event
    yield event


async def adrive(work: Work[Answer], config: RunnableConfig) -> AsyncIterator[AgentEvent]:
    outcomes: list[Any] = []
    # In a thread, because the loop reads the index to check its citations.
    while not isinstance(event := await run_in_executor(None, _advance, work, outcomes), Answer):
        outcomes = []
        if isinstance(event, CallBatch):
            outcomes = [OutOfTime() for _ in event.calls]
            async for token in _arun(event, config, outcomes):
                yield token
        elif isinstance(event, Pause):
            await asyncio.sleep(event.seconds)
        else:
            if isinstance(event, Step):
                await adispatch_custom_event(STEP_EVENT, event, config=config)
            yield event
    yield event


def _run(batch: CallBatch, config: RunnableConfig, outcomes: list[Any]) -> Iterator[Token]:
    """Fills in the outcomes of those calls that end in time."""
    # A call's position, its next chunk or its outcome, and whether that is the outcome.
    reports: SimpleQueue[tuple[int, Any, bool]] = SimpleQueue()
    abandoned = Event()

    def make(position: int, call: Call) -> None:
        own = patch_config(config, configurable=call.configurable)
        try:
            if call.on_chunk is None:
                reports.put((position, call.runnable.invoke(call.input, own), True))
                return
            chunks = []
            for chunk in call.runnable.stream(call.input, own):
                if abandoned.is_set():
                    return
                chunks.append(chunk)
                reports.put((position, chunk, False))
            reports.put((position, chunks, True))
        except BaseException as error:
            reports.put((position, error, True))

    if len(batch.calls) == 1 and batch.timeout is None and batch.calls[0].on_chunk is None:
        make(0, batch.calls[0])
    else:
        # Daemon threads rather than a pool: an abandoned call must not keep the process alive.
        for pair in enumerate(batch.calls):
            Thread(target=copy_context().run, args=(make, *pair), daemon=True).start()
    remaining, pending = _countdown(batch.timeout), len(batch.calls)
    try:
        while pending:
            position, value, ended = reports.get(timeout=remaining())
            if isinstance(value, BaseException) and not isinstance(value, Exception):
                raise value
            if ended:
                outcomes[position], pending = value, pending - 1
            elif on_chunk := batch.calls[position].on_chunk:
                yield from on_chunk(value)
    except Empty:
        return
    finally:
        abandoned.set()


async def _arun(
    batch: CallBatch, config: RunnableConfig, outcomes: list[Any]
) -> AsyncIterator[Token]:
    tokens: asyncio.Queue[Token | None] = asyncio.Queue()

    async def make(position: int, call: Call) -> None:
        own = patch_config(config, configurable=call.configurable)
        try:
            async with asyncio.timeout(batch.timeout) as deadline:
                if call.on_chunk is None:
                    outcomes[position] = await call.runnable.ainvoke(call.input, own)
                    return
                chunks = []
                async for chunk in call.runnable.astream(call.input, own):
                    chunks.append(chunk)
                    for token in call.on_chunk(chunk):
                        tokens.put_nowait(token)
                outcomes[position] = chunks
        except Exception as error:
            outcomes[position] = OutOfTime() if deadline.expired() else error

    calls = asyncio.gather(*(make(*pair) for pair in enumerate(batch.calls)))
    calls.add_done_callback(lambda _: tokens.put_nowait(None))
    try:
        while token := await tokens.get():
            yield token
        await calls
    finally:
        calls.cancel()


def _countdown(seconds: float | None) -> Callable[[], float | None]:
    started = monotonic()
    return lambda: None if seconds is None else max(0.0, seconds - (monotonic() - started))
