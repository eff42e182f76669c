"""WebVTT and SRT captions, as speakers' turns that each open with their time."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from webvtt import WebVTT

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.sentences import is_finished
from agentkit.sources.common.structure import LABEL

# A turn whose sentence never ends, as in automatic captions, is cut so that its time stays near.
_LONGEST_TURN_SECONDS = 20
_TIMING = re.compile(r"^(?:[ \t]*\d+[ \t]*\n)?[ \t]*(\d[\d:,.]+)[ \t]*-->[ \t]*([\d:,.]+)", re.M)
_VOICE = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>")
# Not any "<", which in SRT is a plain sign. The braces hold the styles of some editors.
_TAG = re.compile(r"</?(?:[bciuv]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.I)
_NEW_SPEAKER = re.compile(r">>+ ?|- ?(?=[^\W\d])")


@dataclass(slots=True)
class _Speech:
    seconds: int
    speaker: str
    words: str
    # Whether it is marked as another person's, named or not.
    opens: bool


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    text, notes = read_with_notes(path, options.encoding)
    builder.notes += notes
    for turn in _turns(list(_speeches(text, builder.notes))):
        minutes, seconds = divmod(turn.seconds, 60)
        label = f"{turn.speaker}: " if turn.speaker else ""
        builder.turn(f"[{minutes // 60:02}:{minutes % 60:02}:{seconds:02}] {label}{turn.words}")
    return replace(builder.finish(infer=False), title="")


def _speeches(text: str, notes: list[str]) -> Iterator[_Speech]:
    """A line at a time. SRT differs from WebVTT only in its header, numbers and decimal commas."""
    body = re.sub(r"^[ \t]+\n", "", text.lstrip().removeprefix("WEBVTT"), flags=re.M)
    body, timed = _TIMING.subn(lambda cue: f"\n{cue[1]} --> {cue[2]}".replace(",", "."), body)
    if not timed and ("-->" in text or not "WEBVTT".startswith(text.strip()[:6])):
        raise SourceError("it has no captions with times such as 00:01:02,000 --> 00:01:04,000")
    cues = WebVTT.from_string(f"WEBVTT\n\n{body}").captions
    if unread := max(timed - len(cues), 0):
        notes.append(f"left out: {unread:,} of {timed:,} captions, which are empty or damaged")
    last_line, last_end = "", -1
    for cue in cues:
        speaker, start = "", cue.start_time.in_milliseconds()
        for number, line in enumerate(_VOICE.sub(r"\n\g<0>", cue.raw_text).strip().splitlines()):
            voice = _VOICE.match(line)
            words = " ".join(html.unescape(_TAG.sub("", line)).split())
            # Rolling captions show each line again, above the next.
            if not words or (not number and words == last_line and start <= last_end):
                continue
            last_line = words
            opens = _NEW_SPEAKER.match(words)
            words = words[opens.end() :] if opens else words
            if voice:
                speaker = html.unescape(voice[1]).strip()
            elif (label := LABEL.match(f"{words} …")) and not words[0].isdigit():
                speaker, words = label[0].rstrip(":： "), words[label.end() :]
            elif opens:
                speaker = ""
            if words:
                yield _Speech(start // 1000, speaker, words, bool(opens))
        last_end = cue.end_time.in_milliseconds()


def _turns(speeches: list[_Speech]) -> Iterator[_Speech]:
    """A sentence that runs over several captions stays whole, and the next gets its own time."""
    turn, named = None, Counter(speech.speaker for speech in speeches)
    for speech in speeches:
        if turn and not speech.opens and speech.speaker in ("", turn.speaker):
            lasted = speech.seconds - turn.seconds
            if not lasted or (lasted < _LONGEST_TURN_SECONDS and not is_finished(turn.words)):
                turn.words += f" {speech.words}"
                continue
        if turn:
            yield turn
            # A label that occurs once may be no one's name, as in "Note: ...".
            goes_on = named[turn.speaker] > 1 or turn.speaker.isupper()
            if goes_on and not (speech.speaker or speech.opens):
                speech.speaker = turn.speaker
        turn = speech
    if turn:
        yield turn
