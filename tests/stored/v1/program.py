"""A user's program, written against release 1. It never changes: every release must run it.

It works in the unpacked archive, and between its functions uses all of `deixis.__all__`.
"""

from pathlib import Path

import certifi
import numpy as np
import pytest

import deixis
from deixis import (
    Box,
    Caption,
    Client,
    DeixisError,
    Description,
    Location,
    RunResult,
    Taught,
    caption,
    describe,
    locate,
    run,
    teach,
)

PHOTO = "data/refexp/images/0011.jpg"
BOXES = [Box(10, 60, 90, 120), Box(x=115, y=40, width=90, height=150), (220, 60, 90, 120)]


def locating():
    (found,) = locate(PHOTO, "the red ball", BOXES, model="runs/pragmatic")
    assert isinstance(found, Location)
    best = found.candidates[0]
    assert (found.phrase, found.unknown_words, best.within_margin) == ("the red ball", (), True)
    assert sum(each.score for each in found.candidates) == pytest.approx(1, abs=1e-3)
    assert (found.verdict == "not_here") == (found.match < 0.5) == (found.box is None)
    assert (found.verdict == "ambiguous") == bool(found.rivals)
    assert all(isinstance(rival, Description) for rival in found.rivals)
    assert locate(PHOTO, "the red ball", model="runs/pragmatic")[0].candidates  # Among detected boxes.

    known, unknown = locate(image=Path(PHOTO), phrases=["ball", "wombat"], boxes=BOXES, model=Path("models/mmi"))
    assert (known.verdict, known.match, known.rivals, unknown.unknown_words) == ("found", None, (), ("wombat",))
    assert (known.box, known.score) == (known.candidates[0].box, known.candidates[0].score)
    assert isinstance(known.box, Box)
    assert tuple(known.box) == (known.box.x, known.box.y, known.box.width, known.box.height)
    with pytest.raises(DeixisError, match=r"absent\.jpg"):
        locate("absent.jpg", "ball")


def describing():
    said = describe(image=Path(PHOTO), boxes=BOXES, model="runs/pragmatic")
    assert [each.box for each in said] == BOXES
    for each in said + describe(PHOTO, model="runs/pragmatic"):
        assert isinstance(each, Description)
        assert (each.text.strip() != "", each.log_prob <= 0, 0 <= each.clarity <= 1) == (True, True, True)


def captioning():
    (one,) = caption(PHOTO, model="runs/constrained")
    assert isinstance(one, Caption)
    assert (one.path, "on the" in one.text, one.log_prob < 0) == (PHOTO, True, True)
    assert 0 <= one.concepts["ball"] <= 1
    assert len(caption(paths=[Path(PHOTO), "words/otter"], model=Path("runs/constrained"))) == 6


def teaching():
    (taught,) = teach(
        folders=["words/umbra"],
        out="program/taught",
        word="night owl",
        like="kite",
        negatives=[Path("words/otter")],
        models=["runs/constrained"],
    )
    assert isinstance(taught, Taught)
    assert (taught.word, taught.like, taught.photos, taught.recall) == ("night owl", "kite", 5, 1)
    assert (0 < taught.precision <= 1, isinstance(taught.warnings, tuple)) == (True, True)
    assert "night owl" in caption("words/umbra/0.jpg", model=taught.model)[0].text


def training():
    result = run(
        recipe="recipes/constrained.yaml",
        data=["data/captions"],
        out="program/run",
        text="data/text.txt",
        objects=Path("data/objects"),
        init_from="taught",
        name="mine",
        push_to="program/models",
        settings={"decoder.training.steps_per_epoch": 1, "decoder.training.learning_rate": 1e-9},
        beam_options=["--direct_num_workers=1"],
    )
    assert isinstance(result, RunResult)
    assert (result.folder, result.model) == (Path("program/run").absolute(), Path("program/models/mine/1").absolute())
    assert (result.refusals, result.metrics["release"]["version"], "CIDEr" in result.summary) == ([], 1, True)
    return result


def calling(address):
    """`address` is the HOST:PORT of a server without TLS that has runs/constrained."""
    inputs = {"image_bytes": np.array([Path(PHOTO).read_bytes()], object)}
    with Client(address, "caption", 1, timeout=60, retries=1, tls=False, root_certificates=None) as client:
        assert client.versions() == {1: "AVAILABLE"}
        signature = client.signatures()["caption"]
        assert (dict(signature.inputs), signature.outputs["log_probs"]) == ({"image_bytes": object}, np.float32)
        (text,) = client.predict("caption", inputs)["captions"]
        with pytest.raises(DeixisError) as refusal:
            client.predict(signature="caption", inputs={"image_bytes": np.array([b"junk"], object)})
        assert refusal.value.code.name == "INVALID_ARGUMENT"

    client = Client.from_url(url=f"grpc://{address}", default_model="caption")
    prediction = client.prediction(signature="caption", inputs=inputs)
    client.close()
    assert (prediction.version, prediction.outputs["captions"][0]) == (1, text)
    assert deixis.caption(PHOTO, model=f"grpc://{address}/caption@1")[0].text == text.decode()

    for options, code in [
        ({"version": "no-such-label"}, "INVALID_ARGUMENT"),
        ({"tls": True}, "UNAVAILABLE"),
        ({"root_certificates": Path(certifi.where())}, "UNAVAILABLE"),
    ]:
        with Client(address=address, model="caption", retries=0, **options) as client:
            with pytest.raises(DeixisError) as refusal:
                client.predict("caption", inputs)
            assert refusal.value.code.name == code
