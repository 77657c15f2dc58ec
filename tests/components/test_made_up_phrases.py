import random

from hypothesis import given
from hypothesis import strategies as st

from deixis.components.artifacts import Examples
from deixis.components.examples import ExampleGen, save_examples
from deixis.components.refexp.phrases import PhraseMaker, PhraseSettings
from deixis.components.stage import Context
from deixis.data.dataset import TEMPLATE_SOURCE, Box, Photo, Region, Sentence
from deixis.data.phrases.made import template_phrases

sides = st.integers(5, 50)
boxes = st.builds(Box, st.integers(0, 50), st.integers(0, 50), sides, sides)


def photo_of(name, split, *regions):
    return Photo(name, name, name, 100, 100, split, tuple(regions))


def across(region):
    return region.box.x + region.box.width / 2


@given(st.lists(st.tuples(st.sampled_from(["dog", "cat", "cup"]), boxes), max_size=6))
def test_a_template_is_true_of_its_box(things):
    regions = [Region(index, box, category) for index, (category, box) in enumerate(things)]
    for region, text in template_phrases(photo_of("p", "train", *regions), 20, random.Random(0)):
        words = text.removeprefix("the ").split()
        nouns = [word for word in words if word in ("dog", "cat", "cup")]
        alike = sorted((other for other in regions if other.category == nouns[0]), key=across)
        side = next((word for word in words if word in ("left", "right")), None)
        assert nouns[0] == region.category
        if len(nouns) == 2:
            (landmark,) = (other for other in regions if other.category == nouns[1])
            assert not side or [r for r in alike if (across(r) < across(landmark)) == (side == "left")] == [region]
        elif side or "middle" in words:
            assert alike[:: -1 if side == "right" else 1][words[0] in ("second", "middle")] is region
        elif len(words) == 1:
            assert alike == [region]


def test_absent_phrases_name_a_kind_that_the_photo_lacks_and_stay_in_their_split(tmp_path):
    def thing(category, *texts):
        return Region(category, Box(0, 0, 50, 50), category, tuple(Sentence(text, text, "mine") for text in texts))

    photos = [
        photo_of("a", "val", thing("teddy bear", "left bear", "the left one", "brown")),
        photo_of("b", "val", thing("bear", "big bear", "brown", "it")),
        photo_of("c", "val", thing("person", "tall guy", "tall", "him")),
        photo_of("d", "train", thing("zebra", "a zebra")),
    ]
    source = ExampleGen(task="refexp", paths=(), settings=None)
    save_examples(Examples(tmp_path / "in"), photos, [])
    context = Context({source.name: Examples(tmp_path / "in")}, "key", tmp_path, tmp_path)
    PhraseMaker(examples=source, settings=PhraseSettings()).run(context, made := Examples(tmp_path / "out"))
    absent = {photo.id: {caption.text for caption in photo.captions} for photo in made.photos()}
    assert absent == {"a": {"tall guy"}, "b": {"tall guy"}, "c": {"left bear", "big bear"}, "d": set()}
    with_templates = {p.id for p in made.photos() for s in p.regions[0].sentences if s.source == TEMPLATE_SOURCE}
    assert with_templates == {"d"}
