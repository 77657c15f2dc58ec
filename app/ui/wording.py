"""The commands' messages, in the page's words: nobody types a flag there."""

import re

_REWORDED = {
    r"^--word ": "The word ",
    r", with --not for those that it is not": "",
    r"Give --out ": "Choose ",
    r"Give the boxes with --box\b": "Draw the boxes yourself",
    r"give it longer with --minutes": "give it more minutes",
    r"^--minutes can't": "The minutes can't",
    r"^Phrase 1, (.*), has no word": r"\1 has no word",
    r"^Phrase 1 ": "The phrase ",
    r"Give --model one made": "Teaching needs one made",
    r"Its score on val, (\S+), is below served version \d+'s, (\S+), by more .*": (
        r"On the photos that it was checked on, it scores \1, and the last model scores \2."
    ),
    r"Its score on val, (\S+), is below gate.min_score, (\S+)\.": (
        r"On the photos that it was checked on, it scores \1, and you asked for at least \2."
    ),
    r" `deixis label` writes some\.": " Write some, or choose another format.",
}


def in_page_words(message: str) -> str:
    for pattern, words in _REWORDED.items():
        message = re.sub(pattern, words, message)
    return message
