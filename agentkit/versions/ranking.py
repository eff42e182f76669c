"""Marks hits from older versions, and ranks first the version that a question asks for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from heapq import merge

from rapidfuzz.fuzz import ratio

from agentkit.errors import UsageError
from agentkit.results.hits import AnyHit
from agentkit.scoring.keywords import terms
from agentkit.search.dates import Date, Day, find_dates
from agentkit.search.hits import descending
from agentkit.store.protocol import View
from agentkit.versions.edition import DRAFT, NUMBER, Edition, version_number

# This many hits decide whether to search again. It is fixed, so that `k` cannot change the order.
DECIDING_HITS = 5
# How many documents with a similar title are compared with a hit's document.
_MAX_COMPARED = 12
# Sentences with this similarity, out of 100, count as one clause before and after an edit.
_SAME_CLAUSE = 60
_FIRST = "original|oldest|earliest|first"
_PREVIOUS = "previous|prior|old|older|earlier|former|archived|superseded"
_VERSION = "version|edition|revision|policy|handbook|guide|manual|terms|rules"
_BEFORE = re.compile(r"\b(?:before|prior to) (?:the )?$", re.IGNORECASE)


class Versions:
    """Finds versions among the documents of one view, and so never names a hidden one."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._by_stem: dict[str, list[Edition]] = {}

    def marked(self, hits: Sequence[AnyHit]) -> list[AnyHit]:
        """The hits, with `newer` set on those of which there is a later version."""
        newer = {name: self.newer(name) for name in {hit.document for hit in hits}}
        return [
            replace(hit, newer=newer[hit.document]) if newer[hit.document] else hit for hit in hits
        ]

    def newer(self, document: str) -> str | None:
        """The id of a later version, other than a draft: if possible, of the one in force."""
        family = self._family(document)
        later = [each for each in family[1:] if each.follows(family[0]) and not each.is_draft]
        latest = _version_asked_for("", later) or _latest(later)
        return latest.id if latest else None

    def ranked(
        self,
        query: str,
        hits: Sequence[AnyHit],
        search_without: Callable[[str, set[str]], Sequence[AnyHit]],
    ) -> list[AnyHit]:
        """The hits, with the version that the query means ahead of the others."""
        outdated: set[str] = set()
        for document in dict.fromkeys(hit.document for hit in hits[:DECIDING_HITS]):
            family = self._family(document)
            if len(family) > 1 and (meant := _version_asked_for(query, family)):
                outdated |= {e.id for e in family if e.follows(meant) or meant.follows(e)}
        # "In version 2" has chosen the document, and within it would only match the cover.
        asked = NUMBER.sub("", query) if outdated and terms(NUMBER.sub("", query)) else query
        if asked == query and not any(hit.document in outdated for hit in hits[:DECIDING_HITS]):
            return list(hits)
        try:
            current = list(search_without(asked, outdated))
        except UsageError:  # Only the other versions have pages to search.
            return list(hits)
        old = [hit for hit in hits if hit.document in outdated]
        if current and current[0].weak and not hits[0].weak and hits[0].document in outdated:
            if ratio(current[0].text, hits[0].text) < _SAME_CLAUSE:
                # Only the other version answers, as when a clause was repealed. `newer` warns.
                return list(hits)
            current[0] = replace(current[0], weak=False)
        rest = merge(current[1:], old, key=lambda hit: -hit.score)
        return list(descending([*current[:1], *rest]))

    def _family(self, document: str) -> list[Edition]:
        """The document, followed by its other versions."""
        family = [Edition.of(stored) for stored in self._view.load([document])]
        for own in family[:1]:
            alike = {e.id: e for stem in own.stems if stem for e in self._named_like(stem)}
            family += [e for e in alike.values() if e.follows(own) or own.follows(e)]
        return family

    def _named_like(self, stem: str) -> list[Edition]:
        if stem not in self._by_stem:
            ids = [match.document for match in self._view.by_keywords(terms(stem), 200)]
            # A file name can be matched in the id. A title needs the document loaded, so few are.
            words = stem.split()
            named = [name for name in ids if all(word in name.casefold() for word in words)]
            chosen = dict.fromkeys([*named[: 4 * _MAX_COMPARED], *ids[:_MAX_COMPARED]])
            editions = map(Edition.of, self._view.load(list(chosen)))
            self._by_stem[stem] = [each for each in editions if stem in each.stems]
        return self._by_stem[stem]


def _latest(editions: Sequence[Edition]) -> Edition | None:
    """The version that no other one follows."""
    ordered = sorted(editions, key=lambda e: (e.number or (), e.day or (), e.id), reverse=True)
    return next((e for e in ordered if not any(other.follows(e) for other in ordered)), None)


def _version_asked_for(query: str, family: Sequence[Edition]) -> Edition | None:
    """The version that a query asks about: by default the one in force. None for several."""
    numbers = {version_number(found) for found in NUMBER.finditer(query)}
    days = {_day_asked(query, found) for found in find_dates(query)}
    if len(numbers) > 1 or len(days) > 1:
        return None
    if numbered := [each for each in family if each.number in numbers]:
        return numbered[0]
    if DRAFT.search(query) and (drafts := [each for each in family if each.is_draft]):
        return _latest(drafts)
    family = [each for each in family if not each.is_draft]
    if _asks_for(_FIRST, query, family):
        return next((e for e in family if not any(e.follows(other) for other in family)), None)
    day = days.pop() if days else date.today().timetuple()[:3]
    in_force = _latest([each for each in family if not each.day or each.day <= day])
    if in_force and _asks_for(_PREVIOUS, query, family):
        return _latest([each for each in family if in_force.follows(each)])
    return in_force


def _day_asked(query: str, found: Date) -> Day:
    """The last day of a date or period, or the last before it if the query says so."""
    year, month, day = found.first_day
    return (year, month, day - 1) if _BEFORE.search(query[: found.start]) else found.last_day


def _asks_for(adjectives: str, query: str, family: Sequence[Edition]) -> bool:
    """As "the first travel policy" and "what was it originally" do, but not "first aid policy"."""
    names = "|".join({word for each in family for word in " ".join(each.stems).split()})
    named = rf"\b(?:{adjectives})(?: (?:{names}))* (?:{_VERSION})\b"
    in_the_past = rf"^(?:\w+ ){{0,4}}(?:was|were|did)\b.*\b(?:{adjectives})ly\b"
    return bool(re.search(f"{named}|{in_the_past}", query, re.IGNORECASE))
