"""What is particular to a server: its limits, its connection, and clients on other machines."""

import itertools
import shutil
import socket
import time

import httpx
import numpy as np
import pytest
from langchain_core.documents import Document
from qdrant_client import models
from reportlab.pdfgen.canvas import Canvas

from agentkit import Index
from agentkit.errors import (
    IndexBusyError,
    IndexChangedError,
    IndexFormatError,
    SourceError,
    StoreError,
    UsageError,
)
from agentkit.federation import IndexGroup
from agentkit.scoring.keywords import terms
from agentkit.scoring.maxsim import PageVectors
from agentkit.store.protocol import FORMAT
from agentkit.store.qdrant import layout, lease, points
from agentkit.store.qdrant.labels import digest, labels_of
from tests.support.indexing import (
    WordRows,
    WordSums,
    assert_same_matches,
    contents,
    paged,
    word_index,
    write,
)
from tests.support.qdrant_server import is_write, serving


@pytest.fixture
def server():
    with serving() as running:
        yield running


def test_only_the_url_is_needed_to_search_and_a_folder_to_draw_pages(server, tmp_path):
    (tmp_path / "here").mkdir()
    canvas = Canvas(str(tmp_path / "here" / "lease.pdf"))
    canvas.drawString(72, 720, "The monthly rent is 4,200 dollars.")
    canvas.save()
    Index(qdrant_url=server.url, preset="keyword").add(tmp_path / "here", prefix="acme/")
    shutil.move(tmp_path / "here", tmp_path / "there")

    remote = Index(qdrant_url=server.url)
    assert remote.search("monthly rent")[0].text == "The monthly rent is 4,200 dollars."
    with pytest.raises(SourceError, match="Cannot show the pages"):
        remote.page_image("acme/lease.pdf", 1)
    mounted = Index(qdrant_url=server.url, source_folder=tmp_path / "there")
    for index in (mounted, IndexGroup([Index(tmp_path / "local", preset="keyword"), mounted])):
        assert index.page_image("acme/lease.pdf", 1).convert("L").getextrema() == (0, 255)


def test_the_command_line_fills_moves_and_searches_an_index(server, cli, tmp_path):
    folder = write(tmp_path / "files", {"a.txt": "The rent is $900.", "b.txt": "No pets."})
    on_server, local = ["--qdrant-url", server.url], ["--index", tmp_path / "index"]
    filled = cli("index", folder, "--preset", "keyword", "--json", *on_server)
    assert filled.json()["added"] == ["a.txt", "b.txt"]
    assert "The rent is $900." in cli("ask", "What is the rent?", *on_server).out

    cli("index", folder, "--preset", "keyword", *local)
    other = [*on_server, "--collection", "moved"]
    assert "no index at" in cli("info", *other).err
    assert cli("index", folder, "--json", *local, *other).json()["unchanged"] == ["a.txt", "b.txt"]
    write(folder, {"b.txt": "Small pets are allowed."})
    found = cli("search", "pets", folder, "--json", *other).json()
    assert found[0]["text"] == "Small pets are allowed."
    assert cli("search", "pets", "--json", *on_server).json()[0]["text"] == "No pets."


def test_a_member_of_a_group_ranks_on_a_server_as_it_does_here(server, tmp_path):
    first, second = word_index(tmp_path / "first"), word_index(tmp_path / "second")
    first.add(paged("a.pdf", ["The roof leaks.", "Rent is due."], city="Bern"))
    second.add(paged("b.pdf", ["The roof is new.", "Two keys open the roof door."], city="Basel"))
    remote = word_index(tmp_path / "second", qdrant_url=server.url)
    mixed, local = IndexGroup([first, remote]), IndexGroup([first, second])
    for mode, only in (("hybrid", None), ("dense", None), ("keyword", {"city": "Bern"})):
        for search in ("search", "search_pages"):
            found, expected = (
                [(hit.document, hit.text) for hit in find("roof keys", mode=mode, filter=only)]
                for find in (getattr(mixed, search), getattr(local, search))
            )
            assert found == expected
            assert found[0][0] == ("a.pdf" if only else "b.pdf")


def test_keyword_scores_do_not_depend_on_the_shards(server, tmp_path, monkeypatch):
    texts = [f"Rent n{number} {'roof ' * (number % 3)}." for number in range(24)]
    sharded = Index(qdrant_url=server.url, qdrant_options={"shards": 4}, preset="keyword")
    embedded = Index(tmp_path / "index", preset="keyword")
    for index in (sharded, embedded):
        index.add([Document(text, id=f"{number:02}") for number, text in enumerate(texts)])
    with sharded.read() as view, embedded.read() as reference:
        asked = terms("n7 roof rent absent")
        assert_same_matches(view.by_keywords(asked, 3), reference.by_keywords(asked, 3))
    monkeypatch.setattr("agentkit.store.qdrant.view._COUNTED_HOLDERS", 8)
    with sharded.read() as view:
        assert view.document_frequencies(terms("rent")).tolist() == pytest.approx([24], abs=2)


def test_collections_use_the_servers_own_features(server):
    options = {"collection": "leases", "shards": 4, "replicas": 2}
    word_index(qdrant_url=server.url, qdrant_options=options).add(paged("a.pdf", ["Rent."]))
    created = {name: each.asked for name, each in server.collections.items()}
    assert [(each.shard_number, each.replication_factor) for each in created.values()] == [
        (4, 2)
    ] * 4
    assert created["leases.documents"].sparse_vectors["weights"].modifier == "idf"
    assert created["leases.sentences"].vectors["vector"].quantization_config
    assert created["leases.pages"].vectors["vector"].hnsw_config.m == 0


def test_the_stand_in_refuses_what_qdrant_cloud_refuses(server):
    index = Index(qdrant_url=server.url, preset="keyword")
    with pytest.raises(StoreError, match="Index required but not found"):
        index.store._server.count("documents", layout.having("length", "1"))
    for body in ({"exactly": True}, {"exact": "yes"}):
        url = f"{server.url}/collections/agentkit.documents/points/count"
        assert httpx.post(url, json=body, trust_env=False).status_code == 400


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_connection_dropped_at_any_write_leaves_the_old_document_or_the_new(server, moment):
    old = paged("a.pdf", ["Old roof. Old keys."])
    new = paged("a.pdf", ["New boiler."])
    index = word_index(qdrant_url=server.url)
    vector, seen = WordSums().encode_queries(["roof"]), set()
    for cut in itertools.count():
        server.drop = lambda method, path: None
        index.add(old, replace=True)
        assert server.collections["agentkit.sentences"].count() == 2
        assert server.collections["agentkit.pages"].count() == 1
        writes = itertools.count()

        def drop(method, path, cut=cut, writes=writes):
            return moment if is_write(method, path) and next(writes) >= cut else None

        server.drop = drop
        try:
            index.add(new, replace=True)
            break
        except StoreError as error:
            assert "adding the source again resumes" in str(error)
        with index.read() as view:
            [document] = view.load(["a.pdf"])
            [matches] = view.by_sentence_vectors(vector, 9)
            state = document.parsed.text, len(matches)
        seen.add(state)
    assert seen == {("Old roof. Old keys.", 2), ("New boiler.", 1)}


def test_a_write_that_lands_after_its_writer_gave_up_keeps_its_document_whole(server):
    index = word_index(qdrant_url=server.url)
    index.add([Document("Old roof.", id="a")])
    server.drop = lambda method, path: "queued" if method == "PUT" and "documents" in path else None
    with pytest.raises(StoreError):
        index.add([Document("New boiler.", id="a")])
    server.drop = lambda method, path: None
    index.add([Document("Keys.", id="b")])
    assert index.text("a") == "New boiler."


def test_an_emptied_index_takes_wider_vectors_even_if_that_is_cut_off(server, tmp_path):
    documents = [Document("Rent.", id="a")]
    remote = word_index(qdrant_url=server.url)
    remote.add(documents)
    remote.remove("a")
    wider = word_index(tmp_path / "wider", sentence_model=WordSums(width=32))
    wider.add(documents)
    server.drop = lambda method, path: "after" if method == "DELETE" else None
    with pytest.raises(StoreError):
        wider.copy_to(remote)
    server.drop = lambda method, path: None
    wider.copy_to(remote)
    assert contents(remote) == contents(wider)


def test_requests_stay_under_the_limits_of_the_server(server, caplog):
    draw = np.random.default_rng(0)
    pages = [draw.standard_normal((rows, 128), np.float32) for rows in [8200, *[1761] * 13]]
    index = Index(qdrant_url=server.url, preset="keyword")
    index.add(paged("big.pdf", ["Text."] * len(pages)))
    with index.store.write() as writer:
        writer.append_pages("big.pdf", "1", 0, PageVectors.from_floats(pages))
    sizes = [request.size for request in server.requests]
    assert sum(sizes) > 32 * 2**20 > 3 * max(sizes)
    assert "Page 1 of 'big.pdf' has 8200 vectors" in caplog.text
    with index.read() as view, pytest.raises(UsageError, match="query makes 8,200 vectors"):
        view.by_page_vectors([pages[0]], 5, exact=True)


def test_stated_sizes_are_upper_bounds(tmp_path):
    index = word_index(tmp_path / "index")
    text = " ".join(f"Wort{number} größer." for number in range(300))
    index.add(paged("a.pdf", [text, "Short."], tags=list(range(50))))
    with index.read() as view:
        [document], vectors = view.load(["a.pdf"]), view.page_vectors("a.pdf")
    sized = [
        points.head_point(document, "r" * 32, 1, 100.0),
        *points.content_points(document, "r" * 32),
        *points.vector_points("sentences", document, "r" * 32),
        *points.page_points(
            layout.DocumentHead(document.info, "r" * 32, 1, 1, 0, None, labels_of(document.info)),
            0,
            vectors,
        ),
    ]
    assert all(len(point.model_dump_json()) <= size for point, size in sized)


def test_a_document_too_large_for_a_request_fails_alone(monkeypatch):
    monkeypatch.setattr("agentkit.store.qdrant.writer.MAX_REQUEST_BYTES", 20_000)
    many = " ".join(f"w{number}" for number in range(1000))
    index = Index(qdrant_url=":memory:", preset="keyword")
    report = index.add([Document(many, id="many"), Document("Few.", id="few")])
    assert report.added == ["few"]
    assert "more distinct words" in report.failed["many"]


def test_a_reader_never_mixes_two_revisions(server):
    reader, writer = word_index(qdrant_url=server.url), word_index(qdrant_url=server.url)
    writer.add([Document("One. Two. Three.", id="a")], pages=True)
    vector = WordSums().encode_queries(["three"])
    with reader.read() as view:
        view.by_sentence_vectors(vector, 1)
        writer.add([Document("Four.", id="a")], pages=True)
        with pytest.raises(IndexChangedError):
            view.load(["a"])
        with pytest.raises(IndexChangedError):
            view.by_sentence_vectors(vector, 1)
        with pytest.raises(IndexChangedError):
            view.score_pages(vector, [("a", 1)])
    assert reader.text("a") == "Four."


def test_a_dead_writers_lease_ends(server, monkeypatch):
    dead, living = word_index(qdrant_url=server.url), word_index(qdrant_url=server.url)
    with dead.store.write() as stalled:
        later = time.time() + lease.LEASE_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        assert living.add([Document("Rent.", id="a")]).added == ["a"]
        with pytest.raises(IndexBusyError, match="taken over"):
            stalled.delete(["a"])


def test_an_existing_index_moves_on_opening_even_if_that_is_cut_off(server, tmp_path):
    folder = write(tmp_path / "files", {"a.txt": "Rent is due.", "b.txt": "Keys are returned."})
    local = word_index(tmp_path / "index")
    local.add(folder, pages=True, metadata={"customer": "acme"})
    server.drop = lambda method, path: "before" if "pages/points" in path else None
    with pytest.raises(StoreError):
        word_index(tmp_path / "index", qdrant_url=server.url)
    server.drop = lambda method, path: None

    sentences, pages = WordSums(), WordRows()
    moved = word_index(
        tmp_path / "index", qdrant_url=server.url, sentence_model=sentences, page_model=pages
    )
    assert moved.add(folder).unchanged == ["a.txt", "b.txt"]
    assert contents(moved) == contents(local)
    assert sentences.encoded == pages.encoded == []
    moved.remove(["a.txt", "b.txt"])
    assert word_index(tmp_path / "index", qdrant_url=server.url).documents() == []


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
def test_the_key_is_sent_and_never_shown(server, monkeypatch):
    server.key = "secret"
    for wrong, message in (("", "refused the API key"), ("sec\nsecret", "Copy it again")):
        monkeypatch.setenv("QDRANT_API_KEY", wrong)
        with pytest.raises((StoreError, UsageError), match=message) as error:
            Index(qdrant_url=server.url)
        assert "secret" not in str(error.value)
    monkeypatch.setenv("QDRANT_API_KEY", "secret\r\n")
    assert Index(qdrant_url=server.url).documents() == []


def test_what_cannot_be_used_is_named(server):
    for address in ("localhost", "http://localhost:port", "http://["):
        with pytest.raises(UsageError, match="an address such as"):
            Index(qdrant_url=address)
    with socket.socket() as deaf, pytest.raises(StoreError, match="that the server is running"):
        deaf.bind(("127.0.0.1", 0))
        Index(qdrant_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(UsageError, match="'shards' is a number above 0"):
        Index(qdrant_url=server.url, qdrant_options={"shards": "two"})
    with pytest.raises(UsageError, match="no Qdrant option 'on_disk'"):
        Index(qdrant_url=server.url, qdrant_options={"on_disk": True})
    with pytest.raises(StoreError, match="no index at"):
        Index(qdrant_url=server.url, create=False)
    server.version = "1.18.2"
    with pytest.raises(StoreError, match=r"1\.19 or later"):
        Index(qdrant_url=server.url)
    server.version = "1.19.0"

    index = Index(qdrant_url=server.url, preset="keyword")
    index.add([Document("Rent.", id="a")])
    parts = models.Filter(must=[layout.one_of("document", [digest("a")])])
    server.collections["agentkit.contents"].set_payload({"data": "AAAA" * 9}, parts)
    with pytest.raises(IndexFormatError, match="damaged"):
        index.verify()
    with index.store.write() as writer:
        writer.save_record("format", FORMAT + 1)
    with pytest.raises(IndexFormatError, match="newer release"):
        Index(qdrant_url=server.url)
