"""Draw small data sets, train models on them, and show what to try next."""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path

from deixis.commands.querying import box_text
from deixis.commands.run import print_result
from deixis.core.storage import in_bucket, location

RECIPES = Path(__file__).parents[1] / "demo"
# The stock detector knows photographs, not drawings, and these are easy to learn. Colours need no large download.
QUICK = {"stock_detector": None, "looks": False, "detector.grid": 24, "detector.views": 1, "detector.steps": 300}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", type=_local_folder, default=Path("deixis-demo"), help="where to (default: deixis-demo)"
    )


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.running import run
    from deixis.api.training import example_query, train
    from deixis.core.progress import say
    from deixis.demo.datasets import NEW_WORD, write_caption_data, write_refexp_data, write_yolo_data
    from deixis.demo.scenes import expressions

    out = arguments.out
    data, models = out / "data", out / "models"
    say("Learning to find drawn toys from a YOLO folder of boxes, as `deixis train` does")
    toys = write_yolo_data(data / "boxes", {"train": 36, "val": 12, "test": 12})
    trained = train(data / "boxes", out=out / "boxes", settings=QUICK)
    print_result(trained)

    say("\nLearning to locate and describe them from sentences, by the method of Mao et al.")
    photo, scene = write_refexp_data(data / "refexp", {"train": 90, "val": 12, "test": 18})
    print()
    print_result(run(RECIPES / "refexp.yaml", data=data / "refexp", out=out / "refexp", push_to=models))

    say(f"\nLearning to caption them, and to say {NEW_WORD!r}, which no training caption has")
    star = write_caption_data(data, {"train": 120, "val": 20, "test": 32}, sentences=4_000, examples=12)
    unpaired = {"text": data / "text.txt", "objects": data / "objects"}
    print()
    print_result(run(RECIPES / "caption.yaml", data=data / "captions", out=out / "caption", push_to=models, **unpaired))

    boxes = [part for toy in scene.toys for part in ("--box", box_text(toy.box))]
    suggestions = [
        [*example_query(trained), "--model", trained.folder],
        ["detect", toys, "--model", trained.folder, "--plot", out / "toys.png"],
        ["locate", photo, expressions(scene.toys[0], scene)[0], *boxes, "--model", models, "--plot", out / "found.png"],
        ["describe", photo, *boxes, "--model", models],
        ["caption", star, "--model", models],
        ["serve", models, "--rest-port", "8501"],
    ]
    print("\nOpen the three reports in a browser, then try:")
    for words in suggestions:
        print(" ", shlex.join([_program(), *map(str, words)]))


def _program() -> str:
    """How the user can call deixis, whose environment may not be active."""
    script = Path(sys.executable).with_name("deixis")
    return "deixis" if shutil.which("deixis") == str(script) or not script.exists() else os.path.relpath(script)


def _local_folder(given: str) -> Path:
    if in_bucket(given):
        raise argparse.ArgumentTypeError("the demo needs a local folder")
    return location(given)
