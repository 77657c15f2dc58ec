"""What the tagger knows of English words, besides their ids: their kinds, and which are another language's."""

import functools
from importlib import resources

from deixis.data.words import plural_of

COLOURS = {
    "black": "black",
    "white": "white cream ivory",
    "grey": "grey gray silver",
    "red": "red maroon burgundy crimson",
    "orange": "orange",
    "yellow": "yellow gold golden",
    "green": "green lime olive",
    "blue": "blue navy teal turquoise aqua cyan",
    "purple": "purple violet lavender",
    "pink": "pink magenta",
    "brown": "brown tan beige khaki",
}
"""The basic colour terms, each with the words that count as it."""
COLOUR_WORDS = {word: index for index, words in enumerate(COLOURS.values()) for word in words.split()}

_FOREIGN = """
    el la los las un una unos unas del al que con sin sobre junto entre izquierda derecha detras delante arriba abajo
    der das dem ein eine einen einem einer und mit auf neben vor hinter unter uber zwischen linke linken linker rechts
    rechte rechten rechter ist nicht von vom im le les une des du avec dans sur sous gauche droite devant derriere est
    il lo gli della dello nel nella sul sulla sinistra destra accanto os uma na esquerda direita perto het een naast
    bij op og ett och med vanster hoger po lewej prawej obok jest yang di dan kiri kanan
"""
FOREIGN_WORDS = frozenset(_FOREIGN.split())
"""Articles and prepositions of other languages in Latin letters, without accents, that English phrases don't have."""
SINGULAR_PAIRS = frozenset(
    [
        "skis",
        "scissors",
        "pants",
        "jeans",
        "shorts",
        "trousers",
        "sunglasses",
        "goggles",
        "headphones",
        "pliers",
        "stairs",
        "blinds",
        "fries",
        "chopsticks",
        "glasses",
    ]
)
"""Plural in form, but usually one object."""


@functools.cache
def everyday_nouns() -> dict[str, list[str]]:
    """The names of `clothing`, of parts of a `body`, and of other `things`."""
    text = resources.files(__package__).joinpath("things.txt").read_text("utf-8")
    sections = (section.partition("]") for section in text.split("\n[")[1:])
    return {kind: [name.strip() for name in names.split(",") if name.strip()] for kind, _, names in sections}


@functools.cache
def parts_of_speech() -> dict[str, str]:
    """Each word's usual Penn Treebank tag, from Brill's lexicon, or the kind of thing that it names."""
    from textblob.en import lexicon  # Slow to import.

    kinds = {word: tag for word, tag in lexicon.items() if word.isalpha() and word.islower() and tag != "FW"}
    for kind, names in reversed(everyday_nouns().items()):
        for name in names:
            *first, head = name.split()
            kinds |= {word: "NN" for word in first if word not in kinds}
            if head not in SINGULAR_PAIRS:
                kinds[plural_of(head)] = "NNS" if kind == "things" else f"{kind} plural"
            kinds[head] = kind
    return kinds | dict.fromkeys(COLOUR_WORDS, "colour")
