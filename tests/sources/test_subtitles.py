"""Captions as meeting programs and subtitle editors write them."""

import pytest

from agentkit.errors import SourceError
from agentkit.sources import Kind, read_file
from agentkit.sources.common.marks import time_at
from tests.support.indexing import write
from tests.support.parsing import sentences, texts

CUES = [("0:01", "Ana Roe", "The budget is"), ("0:03", "Ana Roe", "under 5 & fixed. Agreed?")]
CUES += [("0:07", "Ana Roe", "Good."), ("59:58", "Ben", "No.")]
TURNS = [
    "[00:00:01] Ana Roe: The budget is under 5 & fixed.",
    "Agreed?",
    "[00:00:07] Ana Roe: Good.",
    "[00:59:58] Ben: No.",
]
FORMS = {
    "teams.vtt": (
        "WEBVTT\n\nNOTE private\n\n",
        "a-{n}\n00:{t}.000 --> 00:{t}.900\n<v {who}>{said}</v>\n\n",
    ),
    "zoom.vtt": (
        "\ufeffWEBVTT\r\n\r\n",
        "{n}\r\n{t}.000 --> {t}.900 align:start\r\n{who}: {said}\r\n\r\n",
    ),
    "plain.srt": ("\n", "{n}\n00:{t},000 --> 00:{t},900\n{{\\an8}}<i>{who}:</i>\n{said}\n \n\n"),
    "tight.SRT": ("", "{n}\n0:{t}.0 --> 0:{t}.9\n{who}: {said}\n"),
}


def read(tmp_path, name, text):
    return read_file(write(tmp_path, {name: text}) / name)


@pytest.mark.parametrize("name", FORMS)
def test_cues_become_turns_with_their_times(tmp_path, name):
    head, form = FORMS[name]
    cues = (form.format(n=n, t=t.zfill(5), who=w, said=s) for n, (t, w, s) in enumerate(CUES, 1))
    parsed = read(tmp_path, name, head + "".join(cues))
    assert (texts(parsed), parsed.notes) == (TURNS, ())
    assert {each.kind for each in sentences(parsed)} == {Kind.TURN}
    assert [time_at(parsed, at) for at in (1, 3)] == ["00:00:01", "00:59:58"]


def test_rolling_captions_are_read_once_and_cut_by_time(tmp_path):
    cues = (
        f"00:{n * 9:02}.000 --> 00:{n * 9 + 9:02}.000\n{f'word{n - 1}' if n else ' '}\n"
        f"word<00:00:01.000><c>{n}</c>\n\n"
        for n in range(5)
    )
    parsed = read(tmp_path, "auto.vtt", "WEBVTT\nKind: captions\n\n" + "".join(cues))
    assert texts(parsed) == ["[00:00:00] word0 word1 word2", "[00:00:27] word3 word4"]


def test_a_file_without_cues_is_named(tmp_path):
    assert read(tmp_path, "empty.vtt", "WEBVTT\n").text == ""
    with pytest.raises(SourceError, match="no captions"):
        read(tmp_path, "notes.srt", "Only words.")
