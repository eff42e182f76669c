"""An index of each released format must open in every later release.

`python -m tests.store.test_formats` writes the samples that the current format lacks.
"""

import gzip
import itertools
import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from pydantic_core import to_json
from qdrant_client import QdrantClient, models

from agentkit.store.protocol import FORMAT
from agentkit.store.qdrant.layout import FORMAT_RECORD
from tests.support.indexing import paged, word_index
from tests.support.qdrant_server import serving

SAMPLES = Path(__file__).with_name("formats")
# The payload indexes of format 1, which its sample does not record.
INDEXED = {
    "contents": ["document", "revision", "holder", "expires"],
    "documents": ["labels", "source"],
    "sentences": ["document", "revision", "labels"],
    "pages": ["document", "revision", "labels"],
}


def documents():
    return [
        *paged("park.pdf", ["Lease of 5 Park Avenue.", "", "The rent is $4,200."], city="Zürich"),
        *paged("elm.pdf", ["Lease of 9 Elm Street.", "The rent is $900. No pets."], city="Bern"),
    ]


@contextmanager
def embedded(version, folder):
    shutil.unpack_archive(SAMPLES / f"{version}.zip", folder)
    yield word_index(folder)


@contextmanager
def on_qdrant(version, folder):
    saved = json.loads(gzip.decompress((SAMPLES / f"{version}.qdrant.json.gz").read_bytes()))
    with serving() as server:
        client = QdrantClient(server.url, check_compatibility=False)
        for name, (settings, points) in saved.items():
            settings = models.CollectionParams(**settings)
            client.create_collection(name, settings.vectors, settings.sparse_vectors)
            for key in INDEXED[name.partition(".")[2]]:
                client.create_payload_index(name, key, "float" if key == "expires" else "keyword")
            client.upsert(name, [models.PointStruct(**{"vector": {}} | point) for point in points])
        yield word_index(qdrant_url=server.url)


@pytest.fixture(params=itertools.product([embedded, on_qdrant], range(1, FORMAT + 1)))
def index(request, tmp_path):
    opened, version = request.param
    with opened(version, tmp_path) as sample:
        yield sample


def test_a_sample_of_each_format_takes_every_kind_of_filter(index):
    def found(only):
        listed = [info.id for info in index.documents(filter=only)]
        hits = index.search("the rent", k=9, mode="dense", filter=only)
        assert sorted({hit.document for hit in hits}) == listed
        return listed

    assert found({"city": "Zu\u0308rich"}) == found({"city": {"$gt": "C"}}) == ["park.pdf"]
    assert (
        found({"city": {"$ne": "Zürich"}}) == found({"document": {"$prefix": "e"}}) == ["elm.pdf"]
    )
    assert found({"file:paged": True, "city": {"$exists": True}}) == ["elm.pdf", "park.pdf"]
    index.add(paged("new.pdf", ["The rent is $1."], city="Zürich"))
    assert found({"file:paged": True, "city": "Zürich"}) == ["new.pdf", "park.pdf"]


def test_a_sample_of_each_format_can_be_searched_and_changed(index):
    index.verify()
    for mode in ("hybrid", "dense", "keyword"):
        [hit] = index.search("the rent", k=1, mode=mode, filter={"city": "Zürich"})
        assert (hit.document, hit.page, hit.text) == ("park.pdf", 3, "The rent is $4,200.")
        [page] = index.search_pages("no pets", k=1, mode=mode)
        assert (page.document, page.page) == ("elm.pdf", 2)

    index.remove("elm.pdf")
    assert "elm.pdf" in index.add(documents()).added
    assert index.search("pets", k=1)[0].text == "No pets."


def test_the_first_change_raises_a_collections_format(tmp_path):
    with on_qdrant(1, tmp_path) as index:
        with index.read() as view:
            assert view.record(FORMAT_RECORD) == 1
        index.remove("elm.pdf")
        with index.read() as view:
            assert view.record(FORMAT_RECORD) == FORMAT


def save_embedded(path):
    with tempfile.TemporaryDirectory() as folder:
        with word_index(folder) as sample:
            sample.add(documents())
        shutil.make_archive(str(path.with_suffix("")), "zip", folder)


def save_qdrant(path):
    with serving() as server:
        client = QdrantClient(server.url, check_compatibility=False)
        word_index(qdrant_url=server.url).add(documents())
        saved = {
            name: [
                client.get_collection(name).config.params,
                client.scroll(name, limit=1000, with_vectors=True)[0],
            ]
            for name in server.collections
        }
    path.write_bytes(gzip.compress(to_json(saved, exclude_none=True)))


if __name__ == "__main__":
    for suffix, save in (("zip", save_embedded), ("qdrant.json.gz", save_qdrant)):
        if not (path := SAMPLES / f"{FORMAT}.{suffix}").exists():
            save(path)
