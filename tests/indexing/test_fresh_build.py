"""Any sequence of changes gives the index that a fresh build gives."""

import json
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from agentkit.scoring.keywords import terms
from tests.support.indexing import (
    WordRows,
    WordSums,
    assert_same_matches,
    contents,
    word_index,
    write,
)

NAMES = st.sampled_from(["a.txt", "b.md", "sub/c.txt", "é.txt"])
SENTENCES = st.sampled_from(
    ["The roof leaks.", "Rent is due.", "No pets.", "Two keys.", "屋顶漏水。"]
)
TEXTS = st.lists(SENTENCES, max_size=4).map(" ".join)
QUERY = "roof rent keys"


class Changes(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.folder = write(self.home / "files", {"a.txt": "The roof leaks."})
        self.index = word_index(self.home / "index")
        self.options = {"prune": True, "pages": True, "metadata": {}}

    @rule(name=NAMES, text=TEXTS | st.just("Аренда квартиры.".encode("cp1251")))
    def save(self, name, text):
        write(self.folder, {name: text})

    @rule(rows=st.dictionaries(st.sampled_from("xyz"), TEXTS))
    def save_corpus(self, rows):
        lines = [json.dumps({"id": name, "text": text}) for name, text in rows.items()]
        write(self.folder, {"rows.jsonl": "\n".join(lines)})

    @rule(name=NAMES)
    def delete(self, name):
        (self.folder / name).unlink(missing_ok=True)

    @rule(place=st.integers(0, 9))
    def remove(self, place):
        if documents := self.index.documents():
            self.index.remove(documents[place % len(documents)].id)

    @rule(name=NAMES, text=TEXTS)
    def move(self, name, text):
        self.save("kept.txt", "Rent is due.")
        self.add(reopen=False)
        self.folder = self.folder.rename(self.folder.with_name(f"{self.folder.name}+"))
        self.save(name, text)
        self.add(reopen=False)

    @rule(year=st.integers(2020, 2021))
    def relabel(self, year):
        self.options["metadata"] = {"year": year}

    @rule(reopen=st.booleans())
    def add(self, reopen):
        if reopen:
            self.index.close()
            self.index = word_index(self.home / "index")
        self.index.add(self.folder, **self.options)

    def teardown(self):
        with self.index, word_index(self.home / "fresh") as fresh:
            reports = [each.add(self.folder, **self.options) for each in (self.index, fresh)]
            assert reports[0].failed == reports[1].failed
            assert contents(self.index) == contents(fresh)
            for found, expected in zip(candidates(self.index), candidates(fresh), strict=True):
                assert_same_matches(found, expected)
            assert self.index.search(QUERY) == fresh.search(QUERY)
            self.index.verify()
        shutil.rmtree(self.home)


def candidates(index):
    with index.read() as view:
        return [
            view.by_keywords(terms(QUERY), 3),
            *view.by_sentence_vectors(WordSums().encode_queries([QUERY]), 3),
            *view.by_page_vectors([WordRows().rows(QUERY)], 3, exact=True),
        ]


TestChanges = Changes.TestCase
TestChanges.settings = settings(max_examples=20, stateful_step_count=20)
