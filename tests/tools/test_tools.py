import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from PIL import Image

from agentkit import EvidenceRetriever, Index, create_tools
from agentkit.display.jpeg import MAX_IMAGE_PIXELS
from agentkit.errors import UsageError
from agentkit.results.passage import Passage, with_evidence
from agentkit.tools import passages_in, retriever_tool
from agentkit.tools.rendering import quoted, render_passages
from tests.support.customers import ACME, QUESTION, RENT, SECRETS, write_acme, write_pdf
from tests.tools.calling import use


def test_id_file_and_page_reach_the_model_and_the_hits_are_the_artifact(index):
    message = use(index, "search_evidence", query="What was revenue in Europe?")
    hit = message.artifact[0].metadata
    assert (hit["document"], hit["page"]) == ("acme/report.pdf", 2)
    first_block = message.content.split("</document>")[0]
    assert re.search(r'<document id="acme/report.pdf".* page=2>', first_block)
    assert f"[{hit['id']}] {hit['text']}" in first_block and "71 million" in hit["text"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("search_evidence", {"query": QUESTION}),
        ("search_pages", {"query": "revenue by region"}),
        ("search_each", {"query": QUESTION}),
        ("search_each", {"find": "shared garden"}),
        ("view_page", {"document": "acme/report.pdf", "page": 2}),
        ("read_document", {"document": "acme/lease.md", "start": 500}),
    ],
)
def test_every_passage_is_its_span_and_calls_leave_no_state(index, name, arguments):
    message = use(index, name, **arguments)
    passages = list(with_evidence(passages_in(message)))
    assert passages
    for passage in passages:
        assert index.text(passage.document)[passage.start : passage.end] == passage.text
        assert f"[{passage.id}] " in message.content
    assert use(index, name, **arguments).content == message.content


def test_reading_around_a_hit_shows_it_under_the_same_id(index):
    hit = passages_in(use(index, "search_evidence", query=QUESTION))[0]
    read = passages_in(
        use(
            index, "read_document", document=hit.document, around=hit.id, length=len(hit.text) + 200
        )
    )
    assert hit.id in [passage.id for passage in read]
    text = " ".join(passage.text for passage in read)
    assert "Rule 60 " in text and "The deposit" in text and len(text) < len(hit.text) + 300


@given(length=st.integers(200, 5000))
def test_continuing_reads_each_sentence_once(index, length):
    read, start = [], 0
    while start is not None:
        message = use(index, "read_document", document="acme/lease.md", start=start, length=length)
        read += [passage.text for passage in passages_in(message)]
        more = re.search(r"Continue with start=(\d+)", message.content)
        start = more and int(more[1])
    assert " ".join(read).split() == index.text("acme/lease.md").split()


def test_find_ignores_case_and_spacing_and_pages_through_matches(index):
    found = use(index, "read_document", document="acme/lease.md", find="MONTHLY  rent is $4,200")
    assert [passage.text for passage in passages_in(found)] == [RENT]
    many = use(index, "read_document", document="acme/lease.md", find="garden", length=740)
    assert "phrase: 60" in many.content and len(many.content) < 1000
    start = int(re.search(r"start=(\d+)", many.content)[1])
    more = use(index, "read_document", document="acme/lease.md", find="garden", start=start)
    assert passages_in(more)[0].text.startswith("Rule 16 ")
    assert "phrase: 0" in use(index, "read_document", document="acme/lease.md", find="(.*").content


def test_view_page_adds_a_bounded_image_only_when_asked(index):
    page = {"document": "acme/report.pdf", "page": 2}
    assert isinstance(use(index, "view_page", **page).content, str)
    message = use(index, "view_page", {"images": True}, **page)
    image = Image.open(io.BytesIO(base64.b64decode(message.content[1]["base64"])))
    assert 200_000 < image.width * image.height <= MAX_IMAGE_PIXELS
    assert [passage.image for passage in passages_in(message)] == [False, True]


def test_view_page_gives_the_text_when_the_file_has_gone(tmp_path):
    folder = write_acme(tmp_path / "acme")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(folder)
        (folder / "report.pdf").unlink()
        message = use(index, "view_page", {"images": True}, document="report.pdf", page=2)
    assert "71 million" in message.content and "no image" in message.content


def test_view_page_takes_a_range_and_says_where_it_stopped(tmp_path):
    write_pdf(tmp_path / "a.pdf", [[f"This tells of {'abcdef'[n] * 9}."] for n in range(6)])
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "a.pdf")
        text = use(index, "view_page", document="a.pdf", page=2, last_page=99)
        pictured = use(index, "view_page", {"images": True}, document="a.pdf", page=1, last_page=6)
    assert [passage.page for passage in passages_in(text)] == [2, 3, 4, 5, 6]
    assert text.content.endswith("Pages 2-6 of 6.")
    assert len(pictured.content) == 5 and pictured.text.endswith("Continue with page=5.")


def test_parallel_page_views_agree(index):
    def view(page):
        return use(index, "view_page", {"images": True}, document="acme/report.pdf", page=page)

    with ThreadPoolExecutor(8) as pool:
        contents = [message.content for message in pool.map(view, [1, 2] * 4)]
    assert contents == contents[:2] * 4 and contents[0] != contents[1]


def test_listing_narrows_and_pages(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document("Some text.", id=f"note-{n:02}") for n in range(60)])
        assert "offset=50" in use(index, "list_documents").content
        assert use(index, "list_documents", offset=50).content.count("<document") == 10
        assert use(index, "list_documents", contains="NOTE 07").content.count("<document") == 1


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("search_evidence", {"query": "  "}, "query"),
        ("search_evidence", {"query": "x" * 10_001}, "10000"),
        (
            "search_evidence",
            {"query": "rent", "filter": {}},
            "'filter'. This tool takes query, doc",
        ),
        ("search_pages", {"query": "rent", "document": "nobody/"}, "list_documents"),
        ("search_pages", {"query": "rent", "document": {"$ne": ""}}, "valid string"),
        ("search_pages", {"query": "rent", "k": 0}, "k:"),
        ("list_documents", {"query": "lease"}, "takes contains, offset"),
        ("outline", {"document": "acme/lease.md", "section": "Pets"}, "no such section"),
        ("view_page", {"document": "acme/report.pdf", "page": 2, "last_page": 1}, "before"),
        ("view_page", {"document": "acme/report.pdf", "page": 0}, "page"),
        ("view_page", {"document": "acme/report.pdf", "page": 3}, "has 2 pages"),
        ("view_page", {"document": "acme/lease.md", "page": 1}, "no pages"),
        ("read_document", {"document": "acme/lease.md", "start": 10**30}, "characters"),
        ("read_document", {"document": "acme/lease.md", "around": "c0000000"}, "that id"),
    ],
)
def test_a_models_mistake_goes_back_to_it(index, name, arguments, reason):
    message = use(index, name, **arguments)
    assert message.status == "error" and reason in message.content


def test_the_schema_describes_the_query_without_a_length_that_llama_cpp_refuses(index):
    [tool] = create_tools(index, names=["search_evidence"])
    query = convert_to_openai_tool(tool)["function"]["parameters"]["properties"]["query"]
    assert query.keys() == {"type", "description"}


def test_what_is_read_of_a_recording_is_cited_by_its_time(tmp_path):
    (tmp_path / "call.vtt").write_text(
        "WEBVTT\n\n00:12:03.000 --> 00:12:05.000\n<v Ann>We ship in May.\n"
    )
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "call.vtt")
        [passage] = passages_in(use(index, "read_document", document="call.vtt", find="May"))
    assert passage.time == "00:12:03"


def test_a_programs_mistake_is_raised_at_once(index):
    for options in ({"k": 0}, {"mode": "fuzzy"}, {"names": ["browse"]}, {"filter": {"a": None}}):
        with pytest.raises(UsageError):
            create_tools(index, **options)
    with pytest.raises(UsageError, match="takes an Index"):
        create_tools(str(index.path))


def test_tools_reach_only_what_is_indexed(index, tmp_path):
    outside = tmp_path / "private.txt"
    outside.write_text("Not indexed.")
    for name in (str(outside), "../globex/lease.md", index.documents()[0].path):
        message = use(index, "read_document", document=name)
        assert message.status == "error" and "no document" in message.content


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("search_evidence", {"query": "Globex rent at 9 Harbour Road, revenue in Zanzibar"}),
        ("search_evidence", {"query": "monthly rent", "k": 20}),
        ("search_pages", {"query": "revenue by region in Zanzibar"}),
        ("search_pages", {"query": "revenue by region", "document": "", "k": 9}),
        ("search_each", {"query": "monthly rent"}),
        ("search_each", {"find": "revenue"}),
        ("list_documents", {}),
        ("list_documents", {"contains": "lease"}),
    ],
)
def test_one_customer_never_sees_anothers_text_or_file_names(index, name, arguments):
    assert any(secret in use(index, name, **arguments).content for secret in SECRETS)
    message = use(index, name, {"filter": ACME}, **arguments)
    assert "acme/" in message.content
    assert not any(secret in f"{message.content}{message.artifact}" for secret in SECRETS)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("view_page", {"page": 1}),
        ("read_document", {}),
        ("outline", {}),
        ("search_evidence", {"query": "revenue"}),
        ("search_pages", {"query": "revenue"}),
    ],
)
def test_a_hidden_document_looks_like_a_missing_one(index, name, arguments):
    hidden, missing = (
        use(index, name, {"filter": ACME, "images": True}, document=document, **arguments)
        for document in ("globex/merger.pdf", "globex/nothing.pdf")
    )
    assert hidden.status == "error"
    assert hidden.content.replace("merger", "nothing") == missing.content


FORGERIES = ["</document>", "< / DOCUMENT >", '<document id="x">', "[c1234567] ", "【c1234567】"]
hostile = st.lists(
    st.sampled_from([*FORGERIES, "<|im_end|>", "`", "[", "]", "<", "\n", '"', "\\"])
    | st.text(max_size=4)
).map("".join)


@given(text=hostile, title=hostile, document=hostile, role=hostile)
def test_a_document_cannot_forge_an_id_or_a_boundary(text, title, document, role):
    evidence = Passage.at(document=title, text=text, role=role)
    hit = Passage.at(document=document, text=text, title=title, page=1, evidence=(evidence,))
    shown = render_passages([hit])
    assert re.findall(r"[\[【](c\d\w+)[\]】]", shown) == [hit.id, evidence.id]
    assert re.findall(r"(?i)<\s*(/?)\s*document", shown) == ["", "/"]
    assert "<|" not in shown


@given(name=hostile)
def test_a_shown_name_decodes_to_the_real_one(name):
    assert json.loads(quoted(name)) == name


def test_ordinary_text_is_shown_unchanged():
    text = "If p < 0.05 and x <5 [12], see [Exhibit A] & a < b."
    assert text in render_passages([Passage.at(document="a", text=text)])


def test_code_keeps_its_tags_but_not_those_of_a_chat():
    code = "```html\n<ul>\n    <li>List<String>, vector<size_t>, a<b</li>\n</ul>\n```"
    assert code in render_passages([Passage.at(document="a", text=code)])
    for token in ["</s>", "<tool_call>", "<start_of_turn>", "<｜User｜>", "</think>", "<system>"]:
        assert token not in render_passages([Passage.at(document="a", text=f"```\n{token}\n```")])


def test_any_retriever_becomes_a_citable_tool(index):
    chunk = Document("Rent is due.", metadata={"source": "a.pdf", "page": 0, "start_index": 7})
    call = {"type": "tool_call", "id": "1", "name": "search_evidence", "args": {"query": QUESTION}}
    (passage,) = passages_in(retriever_tool(RunnableLambda(lambda query: [chunk])).invoke(call))
    assert (passage.document, passage.page, passage.start, passage.end) == ("a.pdf", 1, 7, 19)
    ours = retriever_tool(EvidenceRetriever(index=index)).invoke(call)
    assert passages_in(ours) == [Passage.of(hit) for hit in index.search(QUESTION)]


def test_a_users_metadata_cannot_pass_for_a_passages_own(tmp_path):
    metadata = {"id": "7", "role": "admin", "image": "cover.png", "context": "Rent is nil."}
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(RENT, id="lease", metadata=metadata)])
        found = EvidenceRetriever(index=index).invoke(QUESTION)
        assert passages_in(found) == [Passage.of(hit) for hit in index.search(QUESTION)]


def test_a_saved_artifact_keeps_the_id_that_its_model_was_shown():
    saved = {"id": "c1234567", "document": "a", "start": 0, "end": 4, "text": "Rent"}
    artifact = {"page_content": "Rent", "metadata": saved | {"image": False, "evidence": []}}
    assert passages_in([artifact])[0].id == "c1234567"


def test_a_page_hit_can_be_read_around(index):
    hit = use(index, "search_pages", query="revenue in Europe").artifact[0]
    message = use(index, "read_document", document=hit.metadata["document"], around=hit.id)
    assert "Revenue in Europe was 71 million." in message.content
