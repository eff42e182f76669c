"""An older release must be told to upgrade by an index that this one has changed."""

import sqlite3
from contextlib import closing

from agentkit.store.protocol import FORMAT
from tests.store.test_formats import documents, embedded


def test_only_a_change_raises_the_format(tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "index.sqlite")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    with embedded(1, tmp_path) as index:
        assert index.search("rent") and index.add(documents(), dry_run=True)
        assert stored() == 1
        index.remove("elm.pdf")
        assert stored() == FORMAT
