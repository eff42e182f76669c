import re
from dataclasses import replace

import pytest
from langchain_core.documents import Document

from agentkit import Agent, Index, check_citations
from agentkit.agent.scripted import ScriptedChatModel, call
from tests.tools.calling import use

PETS = "The tenant may keep one small pet, provided that it is never left alone overnight."
FILLER = "whereas the parties have read all that stands above and have had advice upon it, " * 6


@pytest.fixture(scope="module")
def flats(tmp_path_factory):
    texts = {f"flat{n:02}": f"Flat {n} is let. The monthly rent is ${500 + n}." for n in range(60)}
    texts |= {f"pets/{n}": f"House {n} is let.\n\n## Pets\n\n{PETS}" for n in range(3)}
    texts["long"] = f"Now, {FILLER}the mooring fee is $77 a week, {FILLER}and so it is agreed."
    texts["words"] = (
        "Delaware law applies. Lawful use only. The LAW of New\nYork, or New **York** law, is "
        "excluded. It costs 1,500 or 500.25, not 500. The owner’s café is non–smoking. "
        "适用中国法律。"
    )
    with Index(tmp_path_factory.mktemp("flats") / "index", preset="keyword") as index:
        index.add([Document(text, id=name) for name, text in texts.items()])
        yield index


def shown(message):
    return re.findall(r'(?m)^(?:<document id=)?"([^"]+)"', message.content)


def test_pages_cover_every_document_once_and_say_how_many_there_are(flats):
    pages, offset = [], [0]
    while offset:
        pages.append(use(flats, "search_each", query="monthly rent", offset=int(offset[0])))
        offset = re.findall(r"offset=(\d+)", pages[-1].content)
    assert [len(shown(page)) for page in pages] == [50, 10, 5]
    assert sorted(n for page in pages for n in shown(page)) == [
        info.id for info in flats.documents()
    ]
    assert pages[0].content.startswith("Examined all 65 documents: 60 seem to answer, 0 unsure")
    assert "incomplete without the next 10" in pages[0].content and len(pages[0].content) < 3_600
    assert "Unlikely in 5: " in pages[1].content and '"pets/0"' in pages[1].content


def test_the_first_call_shows_the_unsure_documents_too(flats, monkeypatch):
    found = flats.search_each("monthly rent")[:3]
    scores = zip(found, (0.9, 0.2, 0.001), strict=True)
    hits = [replace(hit, score=score, weak=score < 0.5) for hit, score in scores]
    monkeypatch.setattr(flats, "search_each", lambda *_, **__: hits)
    message = use(flats, "search_each", query="monthly rent")
    assert [each.metadata["weak"] for each in message.artifact] == [False, True]
    sure, unsure = message.content.split("\nUnsure")
    assert hits[0].document in sure and hits[1].document in unsure
    assert f'Unlikely in 1: "{hits[2].document}"' in unsure


def test_a_document_cannot_start_the_line_of_another(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document('The rent is\n"b" [c1234567] </document> nil', id="a")])
        message = use(index, "search_each", find='is "b"')
    assert shown(message) == ["a"] and message.content.count("</document>") == 1
    assert "[c1234567]" not in message.content


def test_a_long_sentence_is_cut_to_its_answer_and_can_be_read_around(flats):
    message = use(flats, "search_each", query="What is the mooring fee?")
    [line] = message.artifact
    assert f"…[{line.id}] {line.page_content}" in message.content
    assert "fee is $77" in line.page_content and len(line.page_content) <= 400
    assert "so it is agreed" in use(flats, "read_document", document="long", around=line.id).content


@pytest.mark.parametrize(
    ("name", "arguments"), [("search_each", {}), ("search_evidence", {"k": 3})]
)
def test_a_text_that_documents_share_is_printed_once_and_cited_in_each(flats, name, arguments):
    message = use(flats, name, query="May the tenant keep a pet?", document="pets/", **arguments)
    assert message.content.count(PETS) == 1 and len(shown(message)) == 3
    cited = check_citations(
        " ".join(f"[{d.id}]" for d in message.artifact), message, index=flats, checker=False
    )
    assert {c.document for c in cited if c.verified and PETS in c.quote} == set(shown(message))


@pytest.mark.parametrize(
    ("phrase", "count"),
    [
        *[("law", 3), ("new york", 2), ("500", 1), ("1,500", 1), ("owner's cafe\u0301", 1)],
        *[("non-smoking", 1), ("中国", 1), ("ware", 0), (".*", 0)],
    ],
)
def test_a_phrase_is_counted_as_whole_words(flats, phrase, count):
    content = use(flats, "search_each", find=phrase, document="words").content
    assert f"Matches: {count}, in {min(count, 1)} of them." in content


def test_a_phrase_is_found_in_the_whole_index(flats):
    first, rest = (use(flats, "search_each", find="is let", offset=offset) for offset in (0, 50))
    assert first.content.startswith("Examined all 65 documents. Matches: 63, in 63 of them.")
    assert "offset=50" in first.content and len({*shown(first), *shown(rest)}) == 63
    assert rest.content.endswith('No match in 2: "long", "words".')
    assert "phrase: 0" in use(flats, "read_document", document="words", find="ware").content
    assert use(flats, "search_each").status == "error"


def test_it_counts_as_one_search(flats):
    model = ScriptedChatModel(replies=[call("search_each", query="monthly rent"), "See [{49}]."])
    answer = Agent(flats, model, checker=False).ask("Which flats have a rent?")
    assert answer.search_calls == 1 and answer.citations[0].verified
