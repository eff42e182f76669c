import json

import pytest
from langchain_core.documents import Document
from lxml import html

from agentkit import Agent, Answer, Index, sources
from agentkit.agent import answer_html, verify_answer
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.sources.paged.ocr import pages as ocr
from tests.support.customers import QUESTION, RENT, write_acme
from tests.support.pdfs import scan


@pytest.fixture
def saved(cli, tmp_path):
    folder = write_acme(tmp_path / "documents")
    asked = cli("ask", QUESTION, folder, "--preset", "keyword", "--index", tmp_path / "i", "--json")
    (tmp_path / "answer.json").write_text(asked.out)
    return tmp_path / "answer.json"


def statuses(cli, *arguments):
    outcome = cli("verify", *arguments, "--json")
    assert outcome.json()["ok"] == (outcome.status == 0)
    return outcome.status, [row["status"] for row in outcome.json()["citations"]]


def test_an_untouched_answer_holds_however_it_was_saved(cli, saved):
    assert "Confirmed" in cli("verify", saved).out
    text = saved.read_text()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        saved.write_text(text, encoding=encoding, newline="\r\n")
        status, found = statuses(cli, saved)
        assert (status, set(found)) == (0, {"ok"})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("4,200", "4,900", "gone"),
        ("Rule 2 ", "Rule 3 ", "changed"),
        ("Rule 1 ", "", "changed"),
    ],
)
def test_a_changed_source_is_noticed(cli, saved, old, new, expected):
    lease = saved.parent / "documents" / "lease.md"
    lease.write_text(lease.read_text().replace(old, new))
    status, found = statuses(cli, saved)
    assert (status, found[0]) == (1, expected)


def test_moved_documents_are_missed_until_their_place_is_given(cli, saved):
    moved = (saved.parent / "documents").rename(saved.parent / "moved")
    assert statuses(cli, saved)[1][0] == "unreadable"
    assert statuses(cli, saved, moved)[0] == 0


@pytest.mark.parametrize("edit", [{"quote": "Monthly rent is $1,000."}, {"start": 0}])
def test_an_edited_citation_is_noticed(cli, saved, edit):
    answer = json.loads(saved.read_text())
    answer["citations"][0] |= edit
    saved.write_text(json.dumps(answer))
    assert statuses(cli, saved)[1][0] == "wrong"


def test_a_quote_from_an_earlier_reader_holds_but_an_edit_of_it_does_not(tmp_path):
    (tmp_path / "a.html").write_text("<p>Sales rose in 2017<sup>1</sup>.<p>Unread.<p>Costs fell.")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "a.html")
        saved = json.loads(Agent(index).ask("When did sales rise?").to_json())
    saved["sources"]["a.html"]["reader"] = 2

    def finding(quote):
        saved["citations"][0]["quote"] = quote
        return verify_answer(Answer.from_json(json.dumps(saved)))[0]

    assert finding("Sales rose in 20171.\nCosts fell.").status == "ok"
    edited = finding("Sales rose in 2019.")
    assert edited.status == "wrong" and "now reads: Sales rose in 201" in edited.detail


@pytest.mark.parametrize("suffix", ["pdf", "tiff"])
def test_of_a_scan_only_quoted_pages_are_read_unless_in_doubt(tmp_path, monkeypatch, suffix):
    def write(*texts):
        first, *others = map(scan, texts)
        first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)

    def outcome(**edit):
        read.clear()
        edited = answer.citations[0].model_copy(update=edit)
        return verify_answer(answer.model_copy(update={"citations": [edited]}))[0].status, len(read)

    write("The roof is new.", "The boiler is broken.")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / f"a.{suffix}")
        answer = Agent(index).ask("Is the boiler broken?")
    read, read_page = [], ocr.read_page
    monkeypatch.setattr(ocr, "read_page", lambda *given: read.append(1) or read_page(*given))
    assert outcome() == ("ok", 1)
    assert outcome(page=1) == outcome(quote="The boiler is new.") == ("wrong", 3)
    write("The boiler is broken.", "The roof is new.")
    assert outcome() == ("changed", 3)


def test_only_the_source_of_a_doubted_quote_is_read_again(tmp_path, monkeypatch):
    (folder := tmp_path / "notes").mkdir()
    (folder / "otters.md").write_text("Otters float.")
    (folder / "herons.md").write_text("Herons wade.")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(folder)
        otters, herons = Agent(index).ask("otters"), Agent(index).ask("herons")
    edited = herons.citations[0].model_copy(update={"quote": "Herons fly."})
    both = {"citations": [otters.citations[0], edited], "sources": otters.sources | herons.sources}
    read, read_file = [], sources.read_file
    monkeypatch.setattr(
        sources, "read_file", lambda path, **how: read.append(path.stem) or read_file(path, **how)
    )
    assert [f.status for f in verify_answer(otters.model_copy(update=both))] == ["ok", "wrong"]
    assert sorted(read) == ["herons", "herons", "otters"]


@pytest.mark.parametrize("content", ["", "[1]", '{"question": "?"}', '{"format": 99}'])
def test_another_kind_of_file_gets_one_line(cli, tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    outcome = cli("verify", tmp_path / "a.json")
    assert outcome.status == 2 and len(outcome.err.splitlines()) == 1
    assert ("Upgrade" if "99" in content else "not a saved answer") in outcome.err


def test_a_claim_that_stayed_wrong_fails_verification(index):
    model = ScriptedChatModel(replies=[call("search_evidence", query=QUESTION), "It is $7 [{0}]."])
    saved = Agent(index, model, max_repairs=0).ask(QUESTION).to_json()
    (finding,) = verify_answer(Answer.from_json(saved))
    assert (finding.status, finding.holds) == ("contradicted", False) and "$7" in finding.detail


def test_support_saved_in_format_1_is_kept_but_confirms_nothing(index):
    model = ScriptedChatModel(replies=[call("search_evidence", query=QUESTION), "See [{0}]."])
    saved = Agent(index, model).ask(QUESTION).to_dict()
    saved["citations"][0]["support"] = "supported"
    assert Answer.from_json(json.dumps(saved)).citations[0].confirmed
    old = Answer.from_json(json.dumps(saved | {"format": 1}))
    assert old.to_dict() == saved | {"format": 1}
    [citation], [finding] = old.citations, verify_answer(old)
    assert (citation.confirmed, citation.wrong, citation.verdict) == (False, False, "unconfirmed")
    assert (finding.status, finding.holds) == ("unconfirmed", True)
    assert 'badge warn">unconfirmed' in answer_html(old) and "earlier release" in finding.detail


def test_the_page_shows_no_markdown_comment(tmp_path):
    (tmp_path / "a.md").write_text("The price <!-- or $300 --> is $500. <!-- $300 -->\nPay soon.")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "a.md")
        page = answer_html(Agent(index).ask("What is the price?"), index)
    assert "$500" in page and "$300" not in page


def test_corpus_rows_and_documents_without_files(tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    rows = [{"id": "1", "text": "Otters float."}, {"id": "11", "text": "Herons wade."}]
    corpus.write_text("\n".join(map(json.dumps, rows)))
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(corpus, prefix="birds/")
        index.add([Document("Moles dig.", id="moles")])
        herons, moles = Agent(index).ask("herons"), Agent(index).ask("moles")
        assert verify_answer(moles)[0].status == "unreadable"
        assert verify_answer(moles, index=index)[0].status == "ok"
    corpus.write_text(corpus.read_text().replace("float", "swim"))
    assert verify_answer(herons)[0].status == "ok"
    corpus.write_text(corpus.read_text().replace("wade", "fly"))
    assert verify_answer(herons)[0].status == "gone"


def test_a_message_of_a_mailbox_is_found_again_by_verify_and_by_evals(tmp_path):
    (folder := tmp_path / "mail" / "2024").mkdir(parents=True)
    head = "From a@example.com Mon Jan  1 00:00:00 2024\nFrom: a@example.com\nSubject: Ponds\n"
    message = (head + "Message-ID: <{}>\n\n{}\n\n").format
    (folder / "a.mbox").write_text(message(1, "Otters float.") + message(2, "Herons wade."))
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(folder.parent)
        assert sorted(Corpus(folder.parent).ids) == sorted(each.id for each in index.documents())
        herons = Agent(index).ask("herons")
    assert verify_answer(herons)[0].status == "ok"
    (folder / "a.mbox").write_text(message(2, "Herons fly."))
    assert verify_answer(herons)[0].status == "gone"


def test_the_page_is_self_contained_and_marks_its_sources(index):
    replies = [
        [
            call("view_page", document="acme/report.pdf", page=2),
            call("search_evidence", query=QUESTION, k=1),
        ],
        "Revenue was 17 million [{0}], rent is $4,200 [{1}], and more [c0000000].",
    ]
    answer = Agent(index, ScriptedChatModel(replies=replies), max_repairs=0).ask(QUESTION)
    page = html.fromstring(answer_html(answer, index))
    assert RENT in page.xpath("//mark/text()") and "71 million" in page.xpath("string(//mark)")
    assert page.xpath("//*[@class='badge bad']/text()") == ["contradicted", "not verified"]
    assert page.xpath("//*[@class='badge good']/text()") == ["supported"]
    assert [source[:15] for source in page.xpath("//@src")] == ["data:image/jpeg"]
    assert [link[1:] for link in page.xpath("//@href")] == page.xpath("//@id")
    assert "The deposit is two months" in page.text_content()


def test_all_text_on_the_page_stays_text(tmp_path):
    markup = '"></title><script>alert(1)</script><img src=x>'
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(f"{markup} Rent {markup}", id=markup)])
        replies = [call("search_evidence", query="rent"), f"{markup} [{{0}}] [source {markup}]"]
        answer = Agent(index, ScriptedChatModel(replies=replies), max_repairs=0).ask(markup)
        for source in (answer_html(answer, index), answer._repr_html_()):
            page = html.fromstring(source)
            assert not page.xpath("//script | //img") and markup in page.text_content()
