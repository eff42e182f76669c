"""Reads a whole store, and checks that its parts are intact and agree with one another."""

import sqlite3

import numpy as np

from agentkit.results.filter import Filter
from agentkit.store.cache import DocumentCache
from agentkit.store.codec import damaged, source_key, verify_checksum
from agentkit.store.embedded.catalog import Catalog
from agentkit.store.embedded.postings import PostingLists
from agentkit.store.embedded.view import EmbeddedView
from agentkit.store.protocol import PAGES, PICTURES


def verify(connection: sqlite3.Connection, shared: Catalog) -> None:
    path = shared.path
    if (result := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise damaged(path, " ".join(result.split()))
    for (blob,) in connection.execute("SELECT value FROM records"):
        verify_checksum(blob, path)

    # Nothing that earlier searches have read or checked is trusted here.
    catalog = Catalog(path, shared.generation, shared.vectors)
    for vectors in catalog.vectors.values():
        vectors.checked.clear()
    documents, infos = catalog.document_table(connection), catalog.infos(connection)
    sums = PostingLists(connection, path).frequency_sums(max(documents.keys, default=0) + 1)
    if not np.array_equal(sums[list(documents.keys)], documents.lengths):
        raise damaged(path, "its keywords do not match its documents")
    sources = [
        source for (source,) in connection.execute("SELECT source FROM documents ORDER BY id")
    ]
    if sources != [source_key(info.root, info.prefix) for info in infos]:
        raise damaged(path, "its documents do not match their sources")
    if PICTURES in catalog.vectors:
        catalog.runs(connection, PICTURES)
    for info in infos:
        view = EmbeddedView(connection, catalog, DocumentCache(), Filter())
        view.load([info.id])
        view.upload(info.id)
        pages = view.page_vectors(info.id)
        if (0 if pages is None else len(pages)) != (info.pages if PAGES in info.stages else 0):
            raise damaged(path, f"some page vectors of {info.id!r} are missing")
