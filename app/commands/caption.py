"""Caption photos, clips or folders of them.

A file that can't be read is named and skipped, and the exit code is then 2. In the COCO file, `image_id` is the number
in a COCO file name, or else the file's name.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from deixis.commands.querying import add_json_option, add_model_option, print_json
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.storage import location
from deixis.data.dataset import Id


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the files, the model and the forms of output."""
    parser.add_argument("paths", metavar="IMAGE_OR_CLIP", nargs="+", help="files, or folders of them")
    add_model_option(parser)
    add_json_option(parser)
    parser.add_argument("--coco", metavar="FILE", type=location, help="also write COCO results JSON")


def main(arguments: argparse.Namespace) -> None:
    """Prints a path and a caption a line. A bad file fails the command only after the rest are done."""
    from deixis.api.captioning import caption_one, captioner_for, for_each_file
    from deixis.api.images import media_in
    from deixis.data.formats.coco import write_caption_results

    files = media_in(arguments.paths)
    model = captioner_for(files, arguments.model)
    answers = for_each_file(files, lambda file: caption_one(model, file))
    captions = {key: answers[file] for key, file in zip(coco_ids(files), files, strict=True) if file in answers}
    for each in captions.values():
        if not each.text:
            say(f"{each.path} shows nothing, so it has no caption.")
    if arguments.coco:
        write_caption_results(arguments.coco, {photo_id: each.text for photo_id, each in captions.items()})
    if arguments.json:
        print_json(list(captions.values()))
    else:
        for each in captions.values():
            print(f"{each.path}\t{each.text}")
    if len(captions) < len(files):
        raise DeixisError(f"{len(files) - len(captions)} of {len(files)} files could not be captioned.")


def coco_ids(files: Sequence[Path]) -> Sequence[Id]:
    """The numbers in COCO's own file names; or else the names, or if those clash, the paths."""
    matches = [re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})", file.stem) for file in files]
    numbers = [int(match[1]) for match in matches if match]
    for ids in (numbers, [file.name for file in files]):
        if len(set(ids)) == len(files):
            return ids
    return [str(file) for file in files]
