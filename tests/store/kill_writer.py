"""Kills a writer at random moments, and checks what each kill leaves. Run by test_durability.py.

It is a program of its own because it forks, which saves a start-up for each kill.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

from agentkit.indexing import text_stage
from tests.support.indexing import contents, word_index, write

NAMES = [f"{number}.txt" for number in range(5)]


def edit(folder, draw):
    for name in draw.sample(NAMES, 4):
        sentences = [f"Clause {draw.randrange(10**6)} applies." for _ in range(draw.randint(1, 20))]
        write(folder, {name: " ".join(sentences)})
    (folder / draw.choice(NAMES)).unlink(missing_ok=True)


def add_until_killed(home, seconds):
    """The ids whose commits the writer had reported, and whether it was killed before its end."""
    reports, sink = os.pipe()
    if not (child := os.fork()):
        commit = text_stage.TextStage.commit

        def reporting(stage, batch):
            stored = commit(stage, batch)
            os.write(sink, "".join(f"{document.info.id}\n" for document in stored).encode())
            return stored

        text_stage.TextStage.commit = reporting
        word_index(home / "index").add(home / "files", pages=True)
        os._exit(0)
    os.close(sink)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    with os.fdopen(reports) as lines:
        return lines.read().split(), status != 0


def main(home, wanted):
    text_stage.ENCODED_BATCH = 1
    draw, folder = random.Random(0), home / "files"
    kills = midway = rounds = 0
    before = {}
    while kills < wanted:
        edit(folder, draw)
        rounds += 1
        began = time.monotonic()
        with word_index(home / f"clean{rounds}") as clean:
            clean.add(folder, pages=True)
            seconds, expected = time.monotonic() - began, contents(clean)
        for _ in range(5):
            committed, killed = add_until_killed(home, draw.uniform(0, seconds))
            kills += killed
            midway += killed and bool(committed)
            with word_index(home / "index") as index:
                index.verify()
                now = contents(index)
            assert now.keys() >= before.keys() & expected.keys()
            for name, held in now.items():
                allowed = [expected] if name in committed else [expected, before]
                assert any(name in each and is_part_of(held, each[name]) for each in allowed), name
            before = now
            if not killed:
                break
        with word_index(home / "index") as index:
            index.add(folder, pages=True)
            before = contents(index)
        assert before == expected
    print(kills, midway)


def is_part_of(held, whole):
    """Text and sentence vectors come together; the pages come later, and all at once."""
    same = all(held[key] == whole[key] for key in ("text", "sentences", "terms", "vectors"))
    return same and held["pages"] in (None, whole["pages"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
