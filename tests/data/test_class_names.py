import dataclasses
import json

import pytest

from deixis.core.errors import DeixisError
from deixis.data.dataset import Box, Photo, Region
from deixis.data.language.class_names import ClassName, class_names, read_names
from deixis.data.phrases.made import HEADLINE_KINDS, class_phrases

LABELS = ("RBC", "WBC", "Platelets", "no", "007")


@pytest.mark.parametrize(
    ("label", "singular", "plural"),
    [
        ("black-knight", "black knight", "black knights"),
        ("Platelets", "platelet", "platelets"),
        ("RBC", "rbc", "rbcs"),
        ("RBCs", "rbc", "rbcs"),
        ("trafficLight", "traffic light", "traffic lights"),
        ("traffic_light", "traffic light", "traffic lights"),
        ("PCBFault", "pcb fault", "pcb faults"),
        ("fish", "fish", "fish"),
        ("bus", "bus", "buses"),
        ("people", "person", "people"),
        ("safety goggles", "safety goggles", "safety goggles"),
        ("0", "0", "0s"),
        ("I", "i", "is"),
        ("+", "class 0", "class 0s"),
        ("", "object", "objects"),
    ],
)
def test_how_a_label_is_said(label, singular, plural):
    (name,) = class_names([label])
    assert (name.singular, name.plural) == (singular, plural)
    assert ClassName.from_json(json.loads(json.dumps(dataclasses.asdict(name)))) == name


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("names.yaml", "rbc: [Red blood cells, red cell]\nno: refusal\n007: agent"),
        ("names.json", '{"rbc": ["Red blood cells", "red cell"], "no": "refusal", "007": "agent"}'),
    ],
)
def test_a_file_puts_its_names_before_the_label(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    names = class_names(LABELS, read_names(tmp_path / file, LABELS))
    assert names[0].singulars == ("red blood cell", "red cell", "rbc")
    assert [name.singular for name in names[1:]] == ["wbc", "platelet", "refusal", "agent"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("platelet: thrombocyte", "no class 'platelet'. Did you mean 'Platelets'"),
        ("dog: hound", "Choose from: 007, Platelets, RBC, WBC, no"),
        ("- red cell", "must map class names"),
        ("", "must map class names"),
        ("RBC:", "give 'RBC' a name"),
        ("RBC: []", "give 'RBC' a name"),
        ("RBC: {a: b}", "give 'RBC' a name"),
        ("WBC: white cell\nRBC: red: cell", "line 2 is not valid YAML"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, text, message):
    (tmp_path / "names.yaml").write_text(text)
    with pytest.raises(DeixisError, match=message):
        read_names(tmp_path / "names.yaml", LABELS)


def photo_of(*objects):
    regions = (Region(index, Box(*box), label) for index, (label, *box) in enumerate(objects))
    return Photo("photo", "", "", 100, 100, "test", tuple(regions))


def test_phrases_go_by_centre_and_area_with_no_margin():
    photo = photo_of(
        ("fish", 0, 0, 40, 5), ("fish", 12, 20, 15, 15), ("fish", 16, 50, 9, 9), ("white-rook", 0, 0, 5, 5)
    )
    phrases = class_phrases(photo, class_names(["fish", "white-rook", "rook", "shark"]))
    assert {phrase.text: phrase.regions[0].id for phrase in phrases if phrase.kind in HEADLINE_KINDS} == {
        "the leftmost fish": 1,
        "the rightmost fish": 2,
        "the largest fish": 1,
        "the white rook": 3,
    }
    (ordinal,) = (phrase for phrase in phrases if phrase.kind == "ordinal")
    assert ordinal.regions[0].id == (0 if ordinal.text.endswith(("left", "right")) else 1)
    assert [phrase for phrase in phrases if phrase.kind == "absent"] == [("the shark", (), "absent")]


def test_an_exact_tie_makes_no_phrase():
    phrases = class_phrases(photo_of(("fish", 0, 0, 10, 10), ("fish", 0, 50, 10, 20)), class_names(["fish"]))
    assert [phrase.kind for phrase in phrases] == ["largest"]


def test_the_seed_alone_decides_the_draws():
    photo, names = photo_of(*(("fish", n, n, 5, 5) for n in range(9))), class_names(["fish", *"bcdefg"])
    draws = [tuple(class_phrases(photo, names, seed)) for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
