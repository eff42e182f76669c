"""The English wording that search reads. All else in it serves any language."""

import re

from agentkit.scoring.words import word_id


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


COMMONEST = [word_id(word) for word in ("the", "of", "and", "to", "is", "with", "that", "for")]
# A name in a sentence that denies or contrasts is often not the document's own subject.
_CONTRAST = "not no never nor but unlike despite another separate different similar former previous"
CONTRAST = [word_id(word) for word in _CONTRAST.split()]

REFERS_BACK = _pattern(
    r"\W*(?:(?:this|these|those|such)\b|(?:[\w']+,? ){0,4}?(?:he|she|his|her|it|its|they|their)\b)"
)
CONDITION = _pattern(r"\b(?:if|unless|only|where|when|except\w*|provided)\b")
DEFINES = _pattern(r"\b(?:means?|refers?|denotes?|defined|called|known as|named|stands? for)\b")

ASKS = _pattern(r"[?？]|^\W*(?:who|what|when|where|which|why|how|tell|explain|list|describe)\b")
POINTS = _pattern(r"\b(?:this|that|these|it|so)\b(?: \w+)?\W*\Z")
PERSONAL = _pattern(r"\b(?:I|me|my|we|our|hi|hello|thanks?|please)\b")
# A legend, or an entry in a list of references.
LEGEND = _pattern(r"\W*(?:fig(?:ure)?|table|chart|exhibit)\.? ?\d+(?:\.\d+)*(?:[.:]| [-–—]|$)")
REFERENCES = _pattern(r"\b(?:references|bibliography|works cited|see also|contents|reading)\W*\Z")
CITES = re.compile(
    r"\W*\[\d+\]|[\W\d]*(?:[A-Z][\w'-]+,? [A-Z]{1,2}[.,]|[A-Z]\. ?[A-Z]\w+[.,])|.*\bdoi:|.*\.{5}"
)

SCOPE_OPENING = _pattern(r"\s*(?:in|according to|under|per|from|for|within|based on|regarding)\b")
DANGLING = _pattern(r"\b(?:of|at|in|for|on|by|from|during|under)\s+(?:(?:the|an?)\s+)?\Z")
ARTICLE = _pattern(r"\b(?:the|an?)\s+\Z")
POSSESSIVE = _pattern(r"[\"”]?['’]s?(?!\w)")

ASKS_FOR_FIGURE = _pattern(
    r"\bhow (?!(?:do|does|did|is|are|was|were|can|could|should|would|will|to|has|have)\b)\w+"
    r"|\b(?:cost|price|fee|rate|amount|number|percent\w*|size|total|year|date)\b|(?:^|[,:;] )when\b"
)

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
BEFORE = _pattern(r"\b(?:before|prior to|earlier than|pre)[ -]\Z")
AFTER = _pattern(r"\b(?:after|later than|post)[ -]\Z")
# "2000 units" and "up to 2000" count something.
COUNTED = _pattern(r" (?!(?:was|is|as|has|does|its|this|his|versus|vs)\b)[a-z]+s\b")
DATING = _pattern(r"\b(?:in|for|since|from|during|until|before|after|the|fiscal|year|fy|'s) ?\Z")

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
PLACES = {word: place for place, word in enumerate(_ORDINALS.split())} | {"last": -1, "final": -1}
# "The third step" and "comes last", but not "a third party" or "how long does it last".
PLACE = _pattern(rf"\b(?:the|comes?|came|is|was|\w+ed|taken?|done|listed) ({'|'.join(PLACES)})\b")

# The ways to write one unit. A figure may also run into any of them, as in "10kg".
_UNITS = """
kg kilogram kilo, g gram, mg milligram, lb lbs pound, oz ounce, km kilometre kilometer,
m metre meter, cm centimetre centimeter, mm millimetre millimeter, ft foot feet, l litre liter,
ml millilitre milliliter, h hr hrs hour, min minute, s sec second, ms millisecond, kb kilobyte,
mb megabyte, gb gigabyte, tb terabyte, w watt, kw kilowatt, v volt, k thousand, m mn million,
b bn billion
"""
UNITS = [names.split() for names in _UNITS.split(",")]
SCALES = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "bn": 9, "billion": 9}
