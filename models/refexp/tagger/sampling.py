"""Random meanings about random nouns, in random words: what the tagger learns from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from deixis.models.refexp.tagger.wordings import Meaning, Phrase, Wordings, Words, as_role

_SIDES = {"left": 6, "right": 6, "top": 4, "bottom": 4}
_DEPTHS = {"front": 2, "back": 2}
_CORNERS = dict.fromkeys(("topleft", "topright", "bottomleft", "bottomright"), 0.5)
_SIZES = {"big": 4, "small": 4, "tall": 0.5, "short": 0.5, "wide": 0.3, "narrow": 0.3, "long": 0.3}
_CONTACTS = {"near": 5, "atop": 5, "on": 3, "in": 1.5, "far": 0.5}
_RELATIONS = _SIDES | _CONTACTS | {"front": 4, "back": 4}
_KEYS: dict[str, Mapping[str, float]] = {
    "name": {"": 1},
    "W": _SIDES | _DEPTHS | _CORNERS | {"middle": 9, "big": 1, "small": 1, "tall": 0.3, "short": 0.3},
    "S": _SIDES | _DEPTHS | _SIZES | dict.fromkeys(_CORNERS, 0.1),
    "nth": _SIDES | {"big": 0.7, "small": 0.5, "front": 0.3, "back": 0.3},
    "count": {"left": 6, "right": 6, "top": 1, "bottom": 1, "big": 1, "small": 1},
    "relation": _RELATIONS | {"closest": 4, "farthest": 4, "between": 4, "big": 0.3, "small": 0.3, "tall": 0.2},
}
_MODES = {"name": 13, "W": 13, "S": 19, "nth": 11, "count": 5, "relation": 39}
_PEOPLE = ("man", "woman", "person", "guy", "girl", "boy", "lady", "kid", "child", "player", "baby", "dude")
_SINGULAR_ONLY = ("closest", "farthest", "middle")


class PhraseSampler:
    def __init__(self, seed: int) -> None:
        self._wordings = Wordings(seed)
        self._chance = self._wordings.chance

    def __iter__(self) -> Iterator[Phrase]:
        while True:
            meaning = self._meaning()
            phrase = self._wordings.phrase(replace(meaning, given=self._given(meaning)))
            if self._happens(0.03):
                lead = [word for word, _ in self._wordings.say("preamble", meaning)]
                phrase = Phrase(lead + phrase.words, ["other"] * len(lead) + phrase.roles, phrase.labels)
            if phrase.words:
                yield phrase

    def _meaning(self) -> Meaning:
        mode = self._pick(_MODES)
        key = self._pick(_KEYS[mode])
        is_negated = self._happens({"W": 0.15, "S": 0.3, "relation": 0.4 if key == "near" else 0.04}.get(mode, 0))
        plural = (
            {"name": 0.4, "W": 0.1, "relation": 0.15}.get(mode, 0) if not is_negated else 0.5 * (mode == "S") + 0.08
        )
        number = self._pick({"many": 2, "each": 1}) if key not in _SINGULAR_ONLY and self._happens(plural) else "one"
        rank = self._chance.choice((2, 2, 2, 2, 3, 3, 4, 5, 6, 7, 8, 10) if mode == "nth" else (2,) * 6 + (3, 3, 4, 5))
        return Meaning(mode, key, "counted" if mode == "count" else number, is_negated, rank)

    def _given(self, meaning: Meaning) -> dict[str, Words]:
        say = self._wordings.say
        before = say("premodifier", meaning) if self._happens(0.22) else []
        after = say("postmodifier", meaning) if self._happens(0.14) else []
        if meaning.mode == "name" and self._happens(0.1):
            after = say("excluded", meaning)
        elif meaning.mode == "name" and meaning.number == "many" and self._happens(0.1):
            after = [*as_role(self._chance.choice(("and", "and the", "or")), "other")]
            after += [(word, "also") for word, _ in self._wordings.named(self._noun())["As"]]
        is_vague = (meaning.mode != "name" or bool(before or after)) and self._happens(0.04)
        noun = say("anything", meaning)[0][0] if is_vague else self._noun(is_subject=True)
        given = self._wordings.named(noun, before=before, after=after)
        if is_vague:
            given = {
                name: [(w, "other" if role == "noun" else role) for w, role in said] for name, said in given.items()
            }
        used = 0 if meaning.mode != "relation" else 2 if meaning.key == "between" else 1
        given |= {name: self._landmark(slot) for name, slot in (("B", "first"), ("C", "second"))[:used]}
        return given | {"more": self._more(meaning, used, given)}

    def _more(self, meaning: Meaning, used: int, given: Mapping[str, Words]) -> Words:
        """What follows the main condition. A third relation has no slot, and is left out of the labels."""
        say = self._wordings.say
        said: Words = []
        has_place = False
        while self._happens(0.2 if not said else 0.35):
            kind = self._pick({"relation": 4 * (meaning.mode != "name"), "place": 1.5, "aside": 2.5, "doing": 1.5})
            if kind == "relation":
                slot = ("first", "second", "")[min(used, 2)]
                extra = Meaning("relation", self._pick(_RELATIONS), given={**given, "B": self._landmark(slot)})
                said += [*say("joint", extra), *say("pred", extra), ("", extra.labels(slot) if slot else {})]
                used += 1
            elif kind == "place" and not has_place and meaning.mode != "name":
                extra, has_place = Meaning("W", self._pick(_SIDES | _DEPTHS), given=given), True
                labels = extra.labels() if meaning.mode == "relation" else {"place": f"W{extra.key}"}
                joint = self._chance.choice(("and", "and is", "it is")) if used else ""
                said += [*as_role(joint, "other"), *say("post", extra), ("", labels)]
            elif kind != "place":
                said += say("aside", meaning) if kind == "aside" else [*say("joint", meaning), *say("doing", meaning)]
        return said

    def _landmark(self, slot: str) -> Words:
        noun, chance = self._noun(), self._chance
        article = self._pick({"the": 16, "a": 2, "": 2, "that": 1, "the other": 0.5, "another": 0.3})
        if self._happens(0.1):
            noun = " ".join(word for word, _ in self._wordings.named(noun)["As"])
            article = chance.choice(("the", "the", "the two", "some", "the stack of", "a pile of", ""))
        order = Meaning(chance.choice("WWS"), self._pick(_SIDES | _DEPTHS | {"big": 4, "small": 4}))
        before: Words = []
        after: Words = []
        if self._happens(0.07):
            if order.mode == "W" and order.key in _SIDES and self._happens(0.5):
                after = self._wordings.say("at", order)
            else:
                before = self._wordings.say("pre", order)
            before.append(("", {f"{slot}_order": f"W{order.key}"}))
        if self._happens(0.22):
            before += [(word, f"{slot}_modifier") for word, _ in self._wordings.say("premodifier", order)]
        if self._happens(0.04):
            after += [(word, "other") for word, _ in self._wordings.say("dress", order)]
        words = [*as_role(article, "other"), *before, *as_role(noun, f"{slot}_noun"), *after]
        return words if slot else [(word, "other") for word, _ in words if word]

    def _noun(self, is_subject: bool = False) -> str:
        word = self._wordings.word
        kind = self._pick(
            {
                "noun": 12,
                "any noun": 3,
                "person": 2,
                "any verb": 0.5,
                "clothing": 0.7 * is_subject,
                "body": 0.2 * is_subject,
            }
        )
        noun = self._chance.choice(_PEOPLE) if kind == "person" else word(kind)
        if self._happens(0.1):
            noun = f"{word(self._pick({'noun': 3, 'any noun': 3, 'gerund': 1})).split()[-1]} {noun.split()[-1]}"
        return noun

    def _pick(self, weights: Mapping[str, float]) -> str:
        return self._chance.choices(list(weights), list(weights.values()))[0]

    def _happens(self, chance: float) -> bool:
        return self._chance.random() < chance
