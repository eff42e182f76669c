"""Rewrites a question as people type it, and writes lines that merely repeat one."""

import random
import re

from agentkit.scoring.keywords import is_stop_word

STYLES = ["plain", "lower case", "keywords", "typos", "story"]
_WORD = re.compile(r"\w[\w.'’+#/-]*\w|\w")
_SCOPE = re.compile(r'In ("[^"]+"|the [^,]+)[:,] ')
_BACKGROUND = [
    "Hi all, sorry if this has been asked before.",
    "I started in a new role last month and I am still finding my way around.",
    "My manager asked me to put together a short summary by Friday.",
    "A colleague and I disagreed about this over lunch, and neither of us was sure.",
    "I have spent the whole morning looking and could not find a clear answer.",
    "My sister Anna, who lives in Leeds, raised it when she phoned on Sunday.",
    "We have a meeting tomorrow at 9 and I would like to get the details right.",
    "I am 58 years old, recently retired, and trying to sort out a few things.",
    "The person who normally deals with this is on holiday until next week.",
    "I already tried the search box and the help pages, with no luck.",
    "It is probably obvious, but English is not my first language.",
    "Our team of twelve has just moved to a different office, so everything is a mess.",
    "I am writing a report for a course and my notes are incomplete.",
    "Someone explained it to me two years ago, but I have forgotten most of it.",
]
_ENDINGS = ["", "", "", "Thanks in advance!", "Any help would be much appreciated.", "Any ideas?"]
_LEADS = ["I have been reading {}.", "This is about {}.", "I was sent a copy of {} yesterday."]
_ASIDES = ["Earlier I looked up {}.", "I already know {}.", "We also talked about {}."]


def restyle(question, style, neighbour=""):
    """`neighbour` is another question about the same document, which a story may bring up."""
    chance = random.Random(question)
    if style == "lower case":
        return " ".join(_WORD.findall(question.lower()))
    if style == "keywords":
        return " ".join(keywords(question)).lower() or question
    if style == "typos":
        words = list(re.finditer(r"\b[A-Za-z]{5,}\b", question))
        for word in sorted(chance.sample(words, min(len(words), 2)), key=lambda w: -w.start()):
            question = question[: word.start()] + _typo(word[0], chance) + question[word.end() :]
    return _story(question, neighbour, chance) if style == "story" else question


def keywords(question):
    return [word for word in _WORD.findall(question) if not is_stop_word(word)]


def echo(question):
    """A reference, a legend, a list of contents or a title with the question's words."""
    chance = random.Random(question)
    words, number = " ".join(keywords(question)), chance.randint(2, 9)
    phrase = re.sub(r"^(?:wh\w+|how(?: m\w+)?) (?:(?:is|are|was|were|did|do|does) )?", "", question)
    phrase = chance.choice([words, phrase.rstrip("?")]).capitalize()
    author = chance.choice(["Okafor, T. and Lind, M.", "Meyer J, Rossi P, et al.", "H. Tanaka."])
    return chance.choice(
        [
            f"## References\n\n{number}. {author} ({2010 + number}). {phrase}. Review 4, 11-19.",
            f'[{number}] {author} "{phrase.title()}", Annual Proceedings, {2000 + number}.',
            f"{chance.choice(['Figure', 'Fig.', 'Table'])} {number}{chance.choice('.:')} {phrase}.",
            f"## See also\n\n- {phrase}\n- Other topics",
            phrase.title(),
            f"{question.rstrip('?').capitalize()}?",
        ]
    )


def _typo(word, chance):
    at = chance.randrange(1, len(word) - 1)
    head, letter, tail = word[:at], word[at], word[at + 1 :]
    swapped = tail[0] + letter + tail[1:]
    return head + chance.choice([tail, swapped, letter * 2 + tail, chance.choice("aeiou") + tail])


def _story(question, neighbour, chance):
    parts = chance.sample(_BACKGROUND, chance.randint(1, 4))
    if scope := _SCOPE.match(question):
        question = question[scope.end() :]
        parts.append(chance.choice(_LEADS).format(scope[1]))
    if neighbour and chance.random() < 0.4:
        parts.append(chance.choice(_ASIDES).format(_SCOPE.sub("", neighbour)[:120].rstrip("?. ")))
    chance.shuffle(parts)
    words = keywords(question)
    if len(words) > 4 and chance.random() < 0.4:
        # Often the story ends on the subject, and the question only points back to it.
        subject = re.search(rf"{re.escape(words[len(words) // 2])}.*", question, re.DOTALL)
        parts.append(f"My problem has to do with {subject[0].rstrip('?. ')}.")
        question = f"{question[: subject.start()]}that?"
    return " ".join([*parts, question[:1].upper() + question[1:], chance.choice(_ENDINGS)]).strip()
