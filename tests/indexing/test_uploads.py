"""Files from memory, on both stores."""

import asyncio
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.documents import Document
from langchain_core.documents.base import Blob
from qdrant_client import QdrantClient
from reportlab.pdfgen.canvas import Canvas

from agentkit import Index, IndexGroup
from agentkit.errors import UsageError
from tests.support.indexing import word_index
from tests.support.qdrant_server import serving

ANN, BOB = {"user": "ann"}, {"user": "bob"}


def pdf(text, name="travel.pdf", **options):
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(72, 720, text)
    canvas.save()
    return Blob.from_data(file.getvalue(), path=name, **options)


@pytest.fixture(params=["embedded", "qdrant"])
def opener(request, tmp_path, monkeypatch):
    monkeypatch.setattr("agentkit.store.qdrant.points._PART_BYTES", 1000)
    if request.param == "embedded":
        yield lambda: word_index(tmp_path / "index")
        return
    with serving() as server:
        yield lambda: word_index(qdrant_url=server.url)


def test_every_reader_draws_the_latest_upload(opener, tmp_path):
    for text in ("Five nights are covered.", "Seven nights are covered."):
        report = opener().add(blob := pdf(text), prefix="ann/", metadata=ANN)
    assert report.replaced == ["ann/travel.pdf"]
    index = opener()
    assert index.add([blob], prefix="ann/", metadata=ANN).unchanged == ["ann/travel.pdf"]
    index.verify()
    index.copy_to(copy := word_index(tmp_path / "copy"))
    for each in (index, copy, IndexGroup([copy])):
        [hit] = each.search_pages("nights", filter={"file:type": "pdf"})
        assert "Seven" in hit.text
        size = each.page_image(hit.document, 1).size
        assert each.page_boxes(hit.document, 1, [(0, 5)], size)[0]
        assert each.source_file(hit.document).read_bytes() == blob.data
    with pytest.raises(UsageError, match="no document"):
        index.page_image("ann/travel.pdf", 1, filter=BOB)


@pytest.mark.parametrize("labels", [BOB, None, ANN | {"team": "x"}])
def test_another_customers_upload_is_never_overwritten(opener, labels):
    index = opener()
    index.add(own := pdf("Five nights."), metadata=ANN)
    for other in (own, pdf("Nine nights."), Document("Nine nights.", id="travel.pdf")):
        assert "same id" in index.add(other, metadata=labels, replace=True).failed["travel.pdf"]
    assert index.add(Blob.from_data(b"%PDF-1.7 cut", path="travel.pdf"), metadata=ANN).failed
    assert index.text("travel.pdf", filter=ANN) == "Five nights."
    assert index.source_file("travel.pdf").read_bytes() == own.data


def test_remove_deletes_the_bytes(tmp_path):
    secret = random.Random(0).randbytes(300).hex().encode()
    blob = Blob.from_data(pdf("Five nights.").data + b"%" + secret, path="travel.pdf")
    client = QdrantClient(":memory:")
    for index in (word_index(tmp_path), word_index(qdrant_url=client)):
        index.add(Document("Kept.", id="kept"))
        points = client.count("agentkit.contents").count
        index.add(blob)
        copy = index.source_file("travel.pdf")
        index.remove("travel.pdf")
        assert not copy.exists() and client.count("agentkit.contents").count == points
    assert not any(secret[:40] in file.read_bytes() for file in tmp_path.iterdir())


def test_a_name_is_only_a_name(tmp_path):
    index = Index(tmp_path / "index", preset="keyword")
    outside = str(tmp_path / "outside.txt")
    good = [outside, "../../up.txt", "C:\\Users\\ann\\notes.md"]
    bad = ["..", "a\0.txt", "rows.jsonl", "photo.xyz"]
    blobs = [Blob.from_data("The roof leaks.", path=name) for name in [*good, *bad]]
    report = index.add([*blobs, pdf("Typed.", "scan", mime_type="application/pdf")])
    assert (report.added, sorted(report.failed)) == (sorted([*good, "scan"]), sorted(bad))
    assert [file.name for file in tmp_path.iterdir()] == ["index"]
    assert "repeats" in index.add([blobs[0], blobs[0]]).failed[outside]
    for source in (Blob.from_data("No name."), [blobs[0], Document("Mixed.")]):
        with pytest.raises(UsageError, match="Blob"):
            index.add(source)


@pytest.mark.parametrize("name", ["報" * 200 + ".txt", "a.txt "])
def test_an_upload_is_read_as_it_was_sent(tmp_path, name):
    index, text = Index(tmp_path, preset="keyword"), "Ça coûte 5."
    index.add(Blob.from_data(text.encode("mac_roman"), path=name, encoding="mac_roman"))
    assert index.text(name) == text


def test_the_event_loop_goes_on_during_aadd_and_aremove(tmp_path):
    index, released = Index(tmp_path, preset="keyword"), threading.Event()

    def waiting(items):
        assert released.wait(30)
        yield from items

    async def run(call):
        released.clear()
        task = asyncio.create_task(call)
        await asyncio.sleep(0)
        released.set()
        return await task

    blob = Blob.from_data("The roof leaks.", path="a.txt")
    assert asyncio.run(run(index.aadd(waiting([blob]), prefix="p/"))).added == ["p/a.txt"]
    assert asyncio.run(run(index.aremove(waiting(["p/a.txt"])))) == ["p/a.txt"]


def test_waiting_uploads_do_not_hold_up_a_search(tmp_path):
    index, released = Index(tmp_path, preset="keyword"), threading.Event()
    index.add(Blob.from_data("The roof leaks.", path="a.txt"))

    def slow(name):
        assert released.wait(30)
        yield Blob.from_data("No pets.", path=name)

    async def run():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        uploads = asyncio.gather(*(index.aadd(slow(f"{n}.txt")) for n in range(4)))
        await asyncio.sleep(0)
        found = await index.as_vector_store().asimilarity_search("roof")
        released.set()
        return found, await uploads

    found, reports = asyncio.run(run())
    assert len(found) == 1 and [len(report.added) for report in reports] == [1] * 4
