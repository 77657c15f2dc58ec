"""The English that the parser knows apart from the user's classes, each wording under the tags that it stands for."""

from deixis.core.limits import MAX_BOXES


def _by_wording(table: dict[str, str]) -> dict[str, str]:
    """Wordings are listed with spaces between them, and hyphens between the words of one."""
    return {wording.replace("-", " "): tags for tags, wordings in table.items() for wording in wordings.split()}


_FILLERS = """
    find show me please pls plz can could would will you u i i'm im i'd id we we're want wanna need like looking-for
    look-for look-at look search-for search locate select pick pick-out choose click click-on tap tap-on point
    point-to point-at point-out highlight mark circle outline draw box-around identify detect get give grab take see
    spot tell where what which who there here do does did help let's lets go-to zoom-in-on zoom-in focus-on mean
    am for thanks thank-you hey hi hello ok okay now then also so well um uh hmm maybe probably roughly about
    approximately somewhat slightly bit a-bit a-little-bit kind-of sort-of kinda quite pretty really fairly much
    located positioned placed situated sitting sits standing stands lying lies resting seen shown visible found
    pictured appears appearing appear looks be being only single lone sole individual whole entire overall
    away off over-there out way way-over somewhere anywhere counting count going starting start if when as
    coloured colored colour color sized size in-size by-size by-area looking hand
    belonging belongs position place location
"""

WORDS = _by_wording(
    {
        "": _FILLERS,
        "the": "the a an this any some another my our your",
        "the P": "these those",
        "P": "all every each both everything several many multiple them how-many group-of school-of shoal-of flock-of",
        "is": "is was it's where's wheres what's whats there's theres here's",
        "P is": "are were they're",
        "that": "that that's thats that-is which-is which's who-is who's that-was whichever",
        "P that": "that-are which-are who-are",
        "not": "not non no never neither except except-for excluding other-than apart-from aside-from but-not besides",
        "is not": "isn't isnt",
        "P is not": "aren't arent",
        "and": "and or nor plus as-well-as",
        "but": "but",
        "of": "of",
        "among": "among amongst out-of",
        "to": "to toward towards",
        "from": "from",
        "at": "at along",
        "in": "in inside inside-of within into",
        "on": "on onto upon atop on-top-of touching touches overlapping overlaps overlapping-with against",
        "with": "with has having have",
        "than": "than",
        "its": "its it his her their",
        "just": "just directly immediately straight exactly dead immediate direct",
        "number": "number",
        "other": "other others rest remaining else",
        "next": "next",
        # The photo and its parts.
        "photo": """picture image photo photograph pic img frame scene shot view screen field-of-view board chessboard
            chess-board tank aquarium slide smear parking-lot car-park lot field water""",
        "camera": "camera viewer lens us",
        "to camera": "to-me",
        "from camera": "from-me",
        "side": "side hand-side half part area region section portion end quadrant row column",
        "edge": "edge border margin boundary periphery",
        "corner": "corner",
        # Places.
        "left": "left lefthand lhs leftward leftwards west western westerly",
        "right": "right righthand rhs rightward rightwards east eastern easterly",
        "top": "top upper up high high-up up-high up-top north northern northerly upward upwards surface",
        "bottom": "bottom down low low-down down-low south southern southerly downward downwards",
        "left side": "left-hand-side left-hand-edge left-hand-corner",
        "right side": "right-hand-side right-hand-edge right-hand-corner",
        "top left": "topleft upperleft northwest",
        "top right": "topright upperright northeast",
        "bottom left": "bottomleft lowerleft southwest",
        "bottom right": "bottomright lowerright southeast",
        "middle": "middle mid",
        "centre": "centre center central centred centered centrally",
        "front": "front foreground forward up-front ahead",
        "back": "back background rear distance",
        "most left": "leftmost leftest westernmost",
        "most right": "rightmost rightest easternmost",
        "most top": "topmost uppermost upmost highest higher highest-up higher-up northernmost",
        "most bottom": "bottommost lowermost lowest lower lowest-down lower-down deepest southernmost",
        "most middle": "middlemost midmost",
        "most centre": "centremost centermost innermost",
        "most edge": "outermost",
        "most front": "frontmost foremost",
        "most back": "backmost rearmost hindmost",
        "from left": "left-to-right",
        "from right": "right-to-left",
        "from top": "top-to-bottom",
        "from bottom": "bottom-to-top",
        "last": "last final",
        "O2 last": "penultimate next-to-last",
        # Sizes.
        "big": "big large huge giant massive enormous great",
        "most big": "biggest bigger largest larger hugest greatest",
        "small": "small little lil tiny teeny wee mini miniature",
        "most small": "smallest smaller tiniest tinier littlest littler",
        "tall": "tall",
        "most tall": "tallest taller",
        "short": "short",
        "most short": "shortest shorter",
        "wide": "wide broad fat",
        "most wide": "widest wider broadest broader fattest fatter",
        "narrow": "narrow thin slim skinny",
        "most narrow": "narrowest narrower thinnest thinner slimmest skinniest",
        "long": "long",
        "most long": "longest longer",
        "most": "most more very extreme absolute utmost all-the-way",
        "least": "least less",
        # Relations.
        "near": "near close nearby",
        "most near": "nearest closest nearer closer",
        "near to": "next-to beside by alongside adjacent adjacent-to neighbouring neighboring around next-door-to",
        "far": "far distant remote",
        "most far": "farthest furthest farther further",
        "above": "above over",
        "below": "below under beneath underneath",
        "behind": "behind",
        "between": "between in-between inbetween",
    }
)

_IN_WORDS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
    fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
ORDINALS_IN_DIGITS = [
    f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    for number in range(1, MAX_BOXES + 1)
]
ORDINALS = _IN_WORDS.split()
ORDINALS += ORDINALS_IN_DIGITS[len(ORDINALS) :]
"""As they are said, from "first" to "2000th"."""
_COUNTS = "two three four five six seven eight nine ten eleven twelve"
_USUAL_NUMBERS = range(1, 257)
"""These are read as counts, and as ordinals with any ending. A larger bare number is likelier a name: "the 747"."""

WORDS |= {f"{n}{ending}": f"O{n}" for n in _USUAL_NUMBERS for ending in ("st", "nd", "rd", "th")}
WORDS |= {word: f"O{n}" for n, word in enumerate(ORDINALS, 1)}
WORDS |= {
    f"{ten} {unit}": f"O{10 * tens + units}"
    for tens, ten in enumerate(("twenty", "thirty", "forty", "fifty"), 2)
    for units, unit in enumerate(ORDINALS[:9], 1)
}
WORDS |= {str(n): f"C{n}" for n in _USUAL_NUMBERS}
WORDS |= {word: f"C{n}" for n, word in enumerate(_COUNTS.split(), 2)}
WORDS |= _by_wording({"C2": "pair pair-of couple couple-of"})

ANY_CLASS = ("object", "thing", "one", "item", "piece", "chess piece", "instance", "box", "detection", "target")
WORDS |= dict.fromkeys((*ANY_CLASS, "something", "anything", "whatever"), "G") | {"everything": "G P"}
WORDS |= {noun + ("es" if noun.endswith("x") else "s"): "G P" for noun in ANY_CLASS}
STRUCTURAL = {text for text, tags in WORDS.items() if tags not in ("", "photo", "camera")} - {"box", "boxes"}
"""Part of a class's name doesn't displace these, as the "tank" of "storage tank" does that of "fish in the tank"."""

KINDS = {
    "vehicle": "car truck lorry bus minibus van pickup taxi motorcycle motorbike bicycle bike tractor trailer vehicle",
    "animal": """fish jellyfish starfish shark stingray ray whale dolphin seal turtle crab penguin puffin bird chicken
        duck cat dog horse sheep goat cow pig deer bear elephant zebra giraffe monkey rabbit fox lion tiger animal""",
    "bird": "penguin puffin chicken duck goose gull pigeon crow sparrow eagle owl parrot bird",
    "person": "man woman child boy girl pedestrian cyclist worker player person",
}
KINDS["creature"] = KINDS["animal"]
"""Hypernyms, each with the head nouns of the classes that it covers."""

_SYNONYMS = """car automobile, truck lorry, bicycle bike, motorcycle motorbike, airplane aeroplane plane aircraft,
    couch sofa, tv television, phone cellphone, helmet hardhat, stingray ray, jellyfish jelly, starfish sea-star,
    rook castle, knight horse, cell corpuscle, cyclist biker bicyclist, person human, black dark, white light"""
SYNONYMS = [[word.replace("-", " ") for word in group.split()] for group in _SYNONYMS.split(",")]
"""A word here stands for another of its group, unless it is a class's own."""
