import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest

from deixis.evaluation.metrics.ptb_tokenizer import ptb_tokenize
from deixis.evaluation.metrics.text import score_texts

pytestmark = pytest.mark.xdist_group("meteor")
needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="METEOR needs Java")

REFERENCES = {"a": ["A dog runs on the grass.", "the dog"], ("b", 2): ["Two red cars, parked."]}
CANDIDATES = {"a": "a dog runs on the grass", ("b", 2): "two cars"}


@pytest.fixture(scope="module")
def example(shared_data):
    """coco-caption's example: candidates, references, both as it tokenises them, and its published scores."""
    results, truths, tokenized, scores = (
        json.loads((shared_data / "metrics" / f"{name}.json").read_text())
        for name in (
            "captions_val2014_fakecap_results",
            "fakecap_references",
            "fakecap_ptb_tokenized",
            "scores",
        )
    )
    references = defaultdict(list)
    for annotation in truths["annotations"]:
        references[str(annotation["image_id"])].append(annotation["caption"])
    candidates = {str(result["image_id"]): result["caption"] for result in results}
    return (
        candidates,
        references,
        tokenized,
        {name.lower(): value for name, value in scores["published"].items()},
    )


def test_tokens_match_cocos_on_its_example(example):
    candidates, references, tokenized, _ = example
    assert {key: [ptb_tokenize(text)] for key, text in candidates.items()} == tokenized["results"]
    assert {key: list(map(ptb_tokenize, texts)) for key, texts in references.items()} == tokenized["references"]


@pytest.mark.parametrize(
    ("sentence", "from_java"),
    [
        ("The MAN's dog isn't here, and CAN'T come.", "the man 's dog is n't here and ca n't come"),
        ('A "red" t-shirt (on the left); black/white.', "a red t-shirt -lrb- on the left -rrb- black/white"),
        ("St. Mary’s café at 5:30 p.m. -- 3 o'clock...", "st. mary 's café at 5:30 p.m. 3 o'clock"),
        ("2nd from the left.he has a $3.50 AT&T hat!!", "2nd from the left.he has a $ 3.50 at&t hat !!"),
        ("The girls' 1,000 kites cannot fly?", "the girls 1,000 kites can not fly"),
        ("mac 'n' cheese & a 'big' 12\" pizza — “yum”", "mac 'n' cheese & a big 12 pizza yum"),
    ],
)
def test_tokens_match_stanfords_on_awkward_text(sentence, from_java):
    assert ptb_tokenize(sentence) == from_java


def test_published_scores_are_reproduced_silently(example, capfd):
    candidates, references, _, published = example
    has_java = shutil.which("java") is not None
    scores = score_texts(candidates, references)
    names = ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider", *["meteor"] * has_java]
    assert {name: round(value, 3) for name, value in scores.values.items()} == {n: published[n] for n in names}
    assert capfd.readouterr() == ("", "")


@needs_java
def test_meteor_takes_empty_sentences_and_its_own_separators():
    references = {1: ["a dog\non ||| grass"], 2: ["un café"]}
    perfect = score_texts({key: texts[0] for key, texts in references.items()}, references)
    assert perfect.values["meteor"] == pytest.approx(1)
    assert score_texts({}, references).values["meteor"] == 0


def test_without_java_meteor_is_left_out_with_a_note(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    scores = score_texts(CANDIDATES, REFERENCES)
    assert scores.values == score_texts(CANDIDATES, REFERENCES, meteor=False).values
    assert ["needs Java" in note for note in scores.notes] == [True]


def test_a_broken_java_gives_a_note_and_a_clean_exit(tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "java").chmod(0o755)
    script = (
        "import sys; from deixis.evaluation.metrics.text import score_texts\n"
        "for _ in range(2): print(score_texts({1: 'a'}, {1: ['a']}).notes)\n"
        "assert 'tensorflow' not in sys.modules"
    )
    run = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (run.returncode, run.stderr, run.stdout.count("Java process failed")) == (0, "", 2)


def test_missing_sentences_count_as_empty_and_strays_are_told():
    scores = score_texts({"a": CANDIDATES["a"], "c": "stray"}, {**REFERENCES, "c": ["..."]}, meteor=False)
    assert scores.values == score_texts({**CANDIDATES, ("b", 2): ""}, REFERENCES, meteor=False).values
    assert scores.values["rouge_l"] == pytest.approx(0.5)
    assert [note.split(": ")[-1] for note in scores.notes] == ["1 of 2.", "1."]
    assert score_texts(CANDIDATES, {}).values == {}
