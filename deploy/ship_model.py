"""Makes a run's published model the package's default: `python deploy/ship_model.py RUN`."""

import argparse
import shutil
from pathlib import Path

from deixis.serving.export.card import EXTRAS, read_card
from deixis.serving.runtime.versions import find_saved_model
from deixis.serving.runtime.warmup import WARMUP_FILE

DEFAULT_MODELS = Path(__file__).resolve().parents[1] / "app" / "default_models"
MOST_MEGABYTES = {"refexp": 12, "caption": 15}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    model = find_saved_model(parser.parse_args().run, "")
    task = read_card(model)["task"]
    files = [path for path in (model / EXTRAS).rglob("*") if path.is_file() and path != model / WARMUP_FILE]
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    if megabytes > MOST_MEGABYTES[task]:
        raise SystemExit(
            f"The heads take {megabytes:.1f} MB, and a default {task} model may take {MOST_MEGABYTES[task]}."
        )
    shutil.rmtree(DEFAULT_MODELS / task, ignore_errors=True)
    for path in files:
        copy = DEFAULT_MODELS / task / path.relative_to(model)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    print(f"{DEFAULT_MODELS / task}: {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
