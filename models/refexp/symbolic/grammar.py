"""A cascade of rewriting rules from a phrase's tags to its symbols.

Every tag is followed by a space, and the phrase starts with one. Lower-case tags come from `english.WORDS`, and `?` is
an unknown word. Symbols are a capital and a value:

    N7  noun, M7 modifier, X7 negated term, U7 one of several terms    G  a noun for any class
    P   plural, C2 a count, O2 an ordinal                              Z  negates the next symbol
    Wleft "on the left", Sleft "leftmost", Fleft "from the left"       Rleft  "left of", which starts a landmark

"The second shark from the top, left of a fish" becomes `O2 N4 Ftop Rleft N0`.
"""

_PARTS = {
    "<place>": "(?:topleft|topright|bottomleft|bottomright|left|right|top|bottom|middle|centre|front|back)",
    "<size>": "(?:big|small|tall|short|wide|narrow|long)",
    "<noun>": r"(?:[NG]\d* (?:P )?)",
    "<head>": r"(?:(?:[NG]\d*|\?) (?:P )?)",
    "<adjectives>": r"(?:(?:[MCOWSX][\w-]+|P|\?|most|<place>|<size>) )*",
    "<phrase>": "(?:the )?<adjectives><head>",
    "<link>": "(?:(?:is|that|not|just|P) )*",
    "<at>": "(?:(?:to|on|at|in|above) )*(?:the )?",
    # What shows that a place is no adjective of a noun after it.
    "<stop>": r"(?:$|(?:is|of|and|but|that|in|on|at|to|the|near|not|with|above|below|among) |\? $)",
}

_OPPOSITES = {"left": "right", "right": "left", "above": "below", "below": "above"}

_RULES = [
    # A name that is also plain English is a name, unless the words around it show otherwise.
    (r"(M\d+ and )N\d+ (?:P )?\{ (M[^}]*)\} ", r"\1\2"),
    (r"N\d+ \{ (<place> )\} ((?:<place>|side|edge|corner|of) )", r"\1\2"),
    (r"N\d+ (?:P )?\{ ([^}]*)\} ((?:the )?<adjectives>N)", r"\1\2"),
    (r"(O\d+ [NG].*from (?:the )?|\bat the )N\d+ \{ (<place> )\} ", r"\1\2"),
    (r"\{ [^}]*\} ", ""),
    # Words with two uses.
    (r"(^ |<noun>|is |that )right ((?:near|above|below|behind|between|in|at|on|to) )", r"\1just \2"),
    (r"(^ (?:is )?|\b(?:of|to|on|at|in|near|from|above|below|behind|between|and) )that ", r"\1the "),
    (r"(P (?:the )?(?:<noun>)?)but ", r"\1not "),
    (r"\bbut ", "and "),
    (r"\bnumber C", "O"),
    (r"(<noun>)C(\d+ from )", r"\1O\2"),
    (r"\bC1 ", "G "),
    (r"\bnext (most )", r"O2 \1"),
    (r"\bnext (the |N)", r"near to \1"),
    (r"(M\d+ )whose ", r"\1"),
    (r"\bwhose ((?:the|on|at|in|to|not) |(?:most )?near to )", r"is \1"),
    (r"\bwith ((?:the )?most <size> )(?:side )?", r"\1"),
    (r"\bthan (?:P |the |of )*(?:other (?:M\d+ )*<noun>?|G P other |$)", ""),
    (r"^ not (?:the )?<adjectives>(<head>)(?:and )?(the <adjectives>G )", r" \1\2"),
    (r"^ not <phrase>(?:and )?(the )", r" \1"),
    (r"\bthe small ((?:to|above|below|most|behind) |<place> of )", r"\1"),
    (r"\babove ((?:to|on|at|in) )", r"\1"),
    (r"(O\d+ )(?:to|from) (?:the )?(last|most) ", r"\1\2 "),
    # The photo itself is no landmark.
    (r"\bmiddle of (?:the )?photo ", "centre "),
    (r"(\b(?:near to|near|far from) (?:the )?)middle (<stop>)", r"\1centre \2"),
    (r"(?:\b(?:in|on|of|at|from) )?(?:the )?photo (?:of )?", ""),
    # Places of several words.
    (r"\b(<place>) most ", r"most \1 "),
    (r"\b(?:most )?(top|bottom) (?:and |most |far )*(left|right) ", r"\1\2 "),
    (r"\b(?:most )?(left|right) (?:and |most )*(top|bottom) ", r"\2\1 "),
    (r"\b(<place>) (?:(?:side|edge|corner) )+", r"\1 side "),
    (r"\bcorner <at>(<place> )", r"\1"),
    (r"\b((?:top|bottom|middle|centre) |side )of (?:the )?(?:\? )+(<stop>)", r"\1? \2"),
    # "The closest fish to the shark" is "the fish closest to the shark".
    (r"\b((?:O\d+ )?most (?:near|far) )(<adjectives><head>)(?:is |that )?((?:to|from|on) )", r"\2\1\3"),
    (r"\bnear (?:to )?(?:the )?camera ", "front "),
    (r"\bfar (?:from )?(?:the )?camera ", "back "),
    (r"\bfrom (?:the )?camera ", "from front "),
    (r"\bnear (?:to )?(?:the )?((?:most |far )*(?:<place>|edge|corner) (?:side )?)(<stop>)", r"\1\2"),
    (r"\b(?:most )?far from (?:the )?((?:<place>|edge|corner) (?:side )?)(<stop>)", r"least \1\2"),
    (r"\b(?:most|far) (?:most |far )*<at>(?:most |far )*(<place>) ", r"most \1 "),
    # The landmark's point of view: "on the king's left", "with the king on its left", "that the king is left of".
    (r"^ (<phrase>)whose ((?:most )?near )(<phrase>)", r" \3\2to \1"),
    (r"^ (<phrase>)whose (\? )$", r" the \2of \1"),
    (r"(<noun>)(?:that )?(<phrase>)is ((?:most )?(?:near to|far from) )$", r"\1\3\2"),
    (r"\b(?:to|on|at) (<phrase>)whose (<place>) ", r"\2 of \1"),
    *(
        (
            rf"\b(?:with|and|that) (<phrase>)<link><at>(?:its {side} (?:side )?|{side} (?:of )?(?:its |$))",
            rf"{other} of \1",
        )
        for side, other in _OPPOSITES.items()
    ),
    (r"\bwith (<phrase>)<link>(near to|on) its ", r"\2 \1"),
    # "The leftmost of the sharks" chooses among them, and "left of the sharks" is a relation.
    (r"((?:\bmost |\bfrom (?:the )?|^ the )<place> (?:side )?)of ", r"\1among "),
    (r"\bin (?:the )?(?:middle|centre) of ((?:the )?(?:C2 |<phrase>and ))", r"between \1"),
    (r"\bin (?:the )?(?:middle|centre) of ", "Rnear "),
    (r"\b(?:most )?(<place>|<size>) ((?:<noun>)?)than ", r"\2R\1 "),
    (r"\b(left|right) (?:side )?(?:from|to) ((?:the )?<adjectives>N)", r"R\1 \2"),
    (r"<at>\b(<place>) (?:side )?of ", r"R\1 "),
    (r"\babove (?:of )?(<phrase>)", r"Rtop \1"),
    (r"\bbelow (?:of )?(<phrase>)", r"Rbottom \1"),
    (r"\bbehind (<phrase>)", r"Rback \1"),
    (r"\babove ", "top "),
    (r"\bbelow ", "bottom "),
    (r"\bbehind ", "back "),
    (r"\bbetween (<phrase>[^R]*?)and ", r"Rbetween \1and Rbetween "),
    (r"\bbetween (<phrase>)", r"Rbetween \1and Rbetween \1"),
    (r"(<head><link>(?:the )?(?:O\d+ )?(?:most )?near )(<phrase>)", r"\1to \2"),
    (r"\bmost near (?:to (?:the )?|the )", "Rclosest the "),
    (r"\bnear (?:to (?:the )?|the )", "Rnear the "),
    (r"\bmost far from ", "Rfarthest "),
    (r"\bfar from ", "Rfar "),
    (r"\bwith (<phrase>)", r"Rnear \1"),
    (r"\bnear ", "front "),
    (r"\bfar ", "back "),
    # Selectors.
    (r"\blast ([^R]*)from (?:the )?(<place>) ", r"\1least \2 "),
    (r"\btop (C\d+ [^R]*most )", r"\1"),
    (r"\bfrom (?:the )?(?:most )?(<place>) ", r"F\1 "),
    (r"\b(?:most )+(<place>|<size>|edge|corner) ", r"S\1 "),
    (r"\b(<place>|<size>|edge|corner) ", r"W\1 "),
    (r"\bleast W", "S-"),
    (r"(\b[WSF][\w-]+ )side ", r"\1"),
    (r"^([^OF]*)W(top|bottom) (?:and )?<at>W(left|right) ([^OF]*)$", r"\1W\2\3 \4"),
    (r"^([^OF]*)W(left|right) (?:and )?<at>W(top|bottom) ([^OF]*)$", r"\1W\3\2 \4"),
    (r"\blast ([^R]*)\bW(left|right|top|bottom) ", r"\1S\2 "),
    (r"\blast ", "Sright "),
    (r"(<head><link>)on ((?:the )?<adjectives>N|(?:the )?(?:M\d+ )?\? )", r"\1Ron \2"),
    (r"(<head><link>)in ((?:the )?<adjectives>N|(?:the )?(?:M\d+ )?\? )", r"\1Rin \2"),
    (r"(R\w+ )and (R\w+ )(<phrase>)", r"\1\3and \2\3"),
    # "One of the two sharks" is singular.
    (r"\b(?:of|among) (?:P |the |C\d+ )*(?:(<adjectives>[NG]\d* )(?:P )?)?", r"among \1"),
    # The subject goes first, with whatever a statement says of it.
    (r"^ ((?:the |is |just |not )*R.*?<head>)((?:P )?is [^R]*[NGM?][^R]*)$", r" \2\1"),
    (r"^ ((?:the |is |just |not )*R\w+ <phrase>(?:and Rbetween <phrase>)?)((?:the |<adjectives>N)[^R]*)$", r" \2\1"),
    (r"^([^R]*)(R.*<head>)is ([^R]*)$", r"\1is \3\2"),
    (r"(R.*<head>)is ", r"\1and "),
    # Negation and conjunction.
    (r"(<noun><link>)not ((?:the )?[OWS]<adjectives>[\w-]* ?<adjectives>N)", r"\1Rexcept \2"),
    (r"\bnot (?:the )?[NM](\d+) (?:P )?(?:and (?:not )?(?:the )?[NM](\d+) (?:P )?)", r"X\1 X\2 "),
    (r"\bnot (?:the )?[NM](\d+) (?:P )?", r"X\1 "),
    (r"(\bnot <at>[WS][\w-]+ )and <at>([WS])", r"\1not \2"),
    (r"\bnot (?:just |the |to |on |at |in |G )*([OWSR])", r"Z \1"),
    (r"\bM(\d+) and (?:the )?M(\d+) ", r"U\1 U\2 "),
    (r"\bN(\d+) (P )?(?:(?:and )?(?:the )?N(\d+) (?:P )?)?and (?:P |the )*N(\d+) ", r"G P U\1 U\3 U\4 "),
    (r"\bU ", ""),
    # An unknown word may be a relation: in "the dog chasing the fish", the fish is not the subject.
    (r"^([^R]*N\d+ <link>(?:\? )+(?:to |at |from )?)((?:the )?<adjectives>N)", r"\1Runknown \2"),
    (r"^([^RNG]*the <adjectives>\? (?:is |that |to |at |from )*)the ", r"\1Runknown "),
    (r"^([^RNGSO]*\? )among ", r"\1Runknown "),
    (r"\bG ((?:is |that )+the \? )$", r"\1"),
    # Beyond this grammar: a second superlative, and a second relation without "and", which may be the landmark's own.
    (r"\bS([\w-]+ [^R]*S)", r"twice S\1"),
    (r"(R.*<head>(?:that )?)((?:Z )?R)", r"\1nested \2"),
    (r"\b(?:the|is|that|and|to|on|at|in|among|just|its|camera) ", ""),
]


def _expanded(pattern: str) -> str:
    for name, part in reversed(_PARTS.items()):
        pattern = pattern.replace(name, part)
    return pattern


RULES = [(_expanded(pattern), rewrite) for pattern, rewrite in _RULES]
"""RE2 patterns and their rewrites, in order. A lower-case tag that outlasts them was not understood."""
