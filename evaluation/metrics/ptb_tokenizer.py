"""The tokenising that COCO's caption metrics start with, without Java.

That is Stanford's PTB tokenizer in lower case, with punctuation then dropped. These are the rules of it that
captions and referring expressions meet. NLTK's Treebank tokenizer follows it less closely.
"""

import re

_SPELLINGS = str.maketrans(
    {"\u2018": "`", "\u2019": "'", "\u00a3": "#", "\u20ac": "$", "\u00ad": None}  # The last is a soft hyphen.
)
# COCO means to drop brackets, but looks for them in upper case, so they stay and count as words.
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_ABBREVIATIONS = "mr|mrs|ms|dr|st|jr|sr|mt|ft|ave|blvd|rd|co|corp|inc|ltd|bros|dept|etc|vs|sq"

_ALNUM = r"[^\W_]"
_LETTER = r"[^\W\d_]"
_PART = rf"(?:[dlo]'(?={_ALNUM}{{2}}))?{_ALNUM}+"  # o'clock
_CLITIC = r"'(?:s|m|d|re|ve|ll)(?![a-z])"

# As in Stanford's lexer, the longest match wins. A group marks the token, where the match looks beyond it.
_RULES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"([a-z]*[a-mo-z])n't",
        rf"n't|{_CLITIC}|'n'|'n\b|'em\b|'till?\b|'[2-9]0s|ma'am",
        r"(can)not\b",
        r"(gon|wan)na\b",
        r"(got)ta\b",
        rf"(?:{_ABBREVIATIONS}|[a-z](?:\.[a-z])*)\.",
        r"(no\.)\s?\d",
        rf"({_ALNUM}+\.)[,;:]",
        r"(?-i:[A-Z]+(?:[+&][A-Z]+)+)",  # AT&T
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*",
        rf"{_PART}(?:[-_]{_PART})*",
        r"[a-z0-9][a-z0-9.,]*(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"#[a-z]+|@[a-z_]\w*|[?!]+|\*+|#+|_+|<<|>>",
        r"\S",
    )
]
_DROPPED = re.compile(r"""[.?!,:;'`"\-\u2013\u2014\u2026\u201c\u201d]""")


def ptb_tokenize(sentence: str) -> str:
    """The sentence's tokens, joined by single spaces."""
    text = sentence.translate(_SPELLINGS).replace("&amp;", "&")
    tokens = []
    position = 0
    while position < len(text):
        matches = [match for rule in _RULES if (match := rule.match(text, position))]
        if not matches:
            position += 1
            continue
        longest = max(matches, key=re.Match.end)
        token = longest[longest.lastindex or 0]
        position += len(token)
        if not _DROPPED.fullmatch(token):
            tokens.append(_BRACKETS.get(token, token.lower()))
    return " ".join(tokens)
