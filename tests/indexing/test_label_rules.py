"""The three label rules, against plain dictionaries, under any sequence of changes."""

import shutil
import tempfile
from collections import defaultdict
from itertools import count
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agentkit import Index
from agentkit.errors import UsageError
from tests.support.indexing import write

FOLDERS = st.sampled_from(["hr", "public", "archive"])
FILES = st.sampled_from(
    ["a.txt", "hr/a.txt", "hr/b.txt", "hr/deep/c.txt", "public/a.txt", "archive/d.txt"]
)
PATHS = FOLDERS | FILES | st.just("hr/deep")
LABELS = st.dictionaries(st.sampled_from(["audience", "team"]), st.sampled_from("xy"))


def within(path, root):
    return PurePosixPath(path).is_relative_to(root)


def rebased(path, old, new):
    return str(new / PurePosixPath(path).relative_to(old)) if within(path, old) else path


class Labelling(RuleBasedStateMachine):
    """Each inner path is added with the prefix that makes an id equal to its path."""

    def __init__(self):
        super().__init__()
        self.home, self.numbers = Path(tempfile.mkdtemp()), count()
        self.top = self.home / "files"
        self.index = Index(self.home / "index", preset="keyword")
        self.labels = {".": {}}  # added path: labels
        self.indexed = {}  # path: text
        self.held = defaultdict(set)  # added path: the texts that were indexed under its labels
        self.pruned = set()
        self.is_folder = {}  # labelled path: whether its labels were given to a folder
        for name in ("kept.txt", "a.txt", "hr/a.txt", "hr/deep/c.txt", "public/a.txt"):
            self.edit(name)
        self.update({"audience": "all"}, prune=False)
        self.label("hr", {"audience": "x"})

    def disk(self, root="."):
        files = {path.relative_to(self.top).as_posix(): path for path in self.top.rglob("*.txt")}
        return {
            n: path.read_text() for n, path in files.items() if within(n, root) and path.is_file()
        }

    def write(self, files):
        """Whatever is in the way goes, be it a folder or a file."""
        for name, text in files.items():
            for parent in (self.top / name).parents:
                if parent.is_file():
                    parent.unlink()
            self.delete(name)
            write(self.top, {name: text})

    def around(self, path):
        return sorted((root for root in self.labels if within(path, root)), key=self.depth)

    def depth(self, path):
        return len(PurePosixPath(path).parts)

    def labels_of(self, path):
        return {
            key: value for root in self.around(path) for key, value in self.labels[root].items()
        }

    def loses_labels(self, path, origin):
        now = self.labels_of(path)
        own = {
            key
            for root in self.around(path)
            if not within(origin, root)
            for key in self.labels[root]
        }
        return any(key not in own and now.get(key) != v for key, v in self.labels[origin].items())

    def add(self, root, labels, prune):
        """The reference: what one `add` keeps out, and what the index then holds."""
        newly_labelled = None if self.labels.get(root) else root
        if labels is not None or root not in self.labels:
            self.labels[root] = labels or {}
        found, is_file = self.disk(root), (self.top / root).is_file()
        inner = [path for path in self.labels if path != "." and self.labels[path]]
        missing = {path for path in inner if not (self.top / path).exists()}
        for path in (path for path in inner if within(path, root)):
            if path not in missing:
                self.pruned.discard(path)
                if prune or path == newly_labelled or path not in self.is_folder:
                    self.is_folder[path] = (self.top / path).is_dir()
            elif prune:
                self.pruned.add(path)
                self.is_folder.pop(path, None)
        missing |= {p for p in inner if self.is_folder.get(p) == (self.top / p).is_file()}
        inner = [p for p in inner if (within(p, root) and p != root) or self.loses_labels(root, p)]
        texts = {
            path: self.held[path]
            | {t for files in (self.indexed, found) for f, t in files.items() if within(f, path)}
            for path in inner
        }
        waiting = (missing - self.pruned).intersection(inner)
        kept_out = {
            file
            for file, text in found.items()
            if not is_file and self.indexed.get(file) != text
            if (waiting and file not in self.indexed)
            or any(text in texts[path] and self.loses_labels(file, path) for path in inner)
        }
        for file in [file for file in self.indexed if within(file, root)]:
            if found.get(file) != self.indexed[file]:
                self.drop(file, newly_labelled)
        self.indexed |= {file: text for file, text in found.items() if file not in kept_out}

        folder = str(PurePosixPath(root).parent) if is_file else root
        prefix = "" if folder == "." else f"{folder}/"
        report = self.index.add(self.top / root, prefix=prefix, metadata=labels, prune=prune)
        assert report.failed.keys() == kept_out

    def drop(self, file, newly_labelled=None):
        text = self.indexed.pop(file)
        for root in self.around(file):
            self.held[root] |= {text} if self.labels[root] and root != newly_labelled else set()

    @rule(labels=st.none() | LABELS, prune=st.booleans())
    def update(self, labels, prune):
        self.add(".", labels, prune)

    @rule(path=PATHS, labels=st.none() | LABELS)
    def label(self, path, labels):
        if self.disk(path):
            self.add(path, labels, prune=False)

    @rule(name=FILES)
    def edit(self, name):
        self.write({name: f"Text {next(self.numbers)}."})

    @rule(data=st.data(), noticed=st.booleans())
    def give_an_added_paths_name_to_the_other_kind(self, data, noticed):
        path = data.draw(st.sampled_from(sorted(self.labels.keys() - {"."})))
        self.edit(f"{path}/e.txt" if (self.top / path).is_file() else path)
        self.edit(f"new{next(self.numbers)}.txt")
        if noticed:
            self.update(None, prune=False)

    @rule(path=PATHS)
    def delete(self, path):
        shutil.rmtree(self.top / path, ignore_errors=True)
        if (self.top / path).is_file():
            (self.top / path).unlink()

    @rule(old=FILES, new=FILES, keep=st.booleans())
    def copy_or_move_file(self, old, new, keep):
        if old != new and (text := self.disk().get(old)):
            self.write({new: text})
            if not keep:
                self.delete(old)

    @rule(old=FOLDERS, new=FOLDERS, keep=st.booleans())
    def copy_or_merge_folder(self, old, new, keep):
        if old != new:
            self.write({rebased(f, old, new): text for f, text in self.disk(old).items()})
            if not keep:
                self.delete(old)

    @rule(first=FOLDERS, second=FOLDERS)
    def swap_folders(self, first, second):
        if first != second and (self.top / first).exists() and (self.top / second).exists():
            aside = (self.top / first).rename(self.home / "aside")
            (self.top / second).rename(self.top / first)
            aside.rename(self.top / second)

    @rule(old=FOLDERS, noticed=st.booleans())
    def rename_and_say_so(self, old, noticed):
        if not (self.top / old).is_dir():
            return
        (self.top / old).rename(self.top / (new := f"renamed{next(self.numbers)}"))
        if noticed and any(
            self.labels[p] for p in self.labels if within(p, old) and p not in self.pruned
        ):
            self.update(None, prune=False)
        if not any(within(path, old) for path in self.labels):
            with pytest.raises(UsageError):
                self.index.move(self.top / old, self.top / new)
            return
        self.index.move(self.top / old, self.top / new)
        self.labels = {rebased(path, old, new): value for path, value in self.labels.items()}
        self.indexed = {rebased(path, old, new): text for path, text in self.indexed.items()}
        self.held = defaultdict(set, {rebased(p, old, new): v for p, v in self.held.items()})
        self.is_folder = {rebased(path, old, new): kind for path, kind in self.is_folder.items()}
        pruned = {rebased(path, old, new) for path in self.pruned}
        self.pruned = {p for p in pruned if not (within(p, new) and (self.top / p).exists())}

    @rule()
    def move_everything(self):
        old, self.top = self.top, self.top.rename(self.home / f"files{next(self.numbers)}")
        self.index.move(old, self.top)
        self.pruned = {path for path in self.pruned if not (self.top / path).exists()}

    @rule(name=FILES)
    def remove(self, name):
        if name in self.indexed:
            self.index.remove(name)
            self.drop(name)

    @invariant()
    def holds_what_the_dictionaries_say(self):
        found = {i.id: (self.index.text(i.id), i.metadata) for i in self.index.documents()}
        assert found == {file: (text, self.labels_of(file)) for file, text in self.indexed.items()}

    def teardown(self):
        self.index.close()
        shutil.rmtree(self.home)


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=25, stateful_step_count=30)
