"""Score a model, or anyone's result file, on a data set.

A box is right at an IoU of 0.5 or more. Photos with one true box are left out of the true boxes' figures, and counted.
Where the data gives no split, a local model's own is drawn again. In a result file, missing entries count as misses;
with a file of sentences, the model is the listener. A set is the boxes whose `fits` is 0.5 or more, scored by
gRefCOCO's measures: Pr@(F1=1), N-acc and T-acc, with boxes paired at a generalized IoU of 0.5. BLEU, ROUGE-L, CIDEr and
METEOR come from pycocoevalcap. Without Java, METEOR is left out with a note.
"""

import argparse
import json

from deixis.commands.querying import add_data_options, add_json_option
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_options(parser)
    add("--model", metavar="M", nargs="+", action="extend", help="as for other commands; several are set side by side")
    add("--results", metavar="FILE", type=location, help="a Google Refexp toolbox file, or COCO caption results")
    add("--boxes", metavar="KIND", default="true", help="true (default), detected, dataset or a COCO results file")
    add("--sentences", choices=("human", "generated"), default="human", help="whose sentences the model locates")
    add("-k", type=int, default=2, help="also report precision@K (default: 2)")
    add("--sets", action="store_true", help="score each phrase on all the boxes that have it, as gRefCOCO always is")
    add("--captions", action="store_true", help="score captions of whole photos or clips")
    add("--words", metavar="WORD", nargs="+", default=[], help="captions: report F1 for these; `paper` is its eight")
    add("--write", metavar="FILE", type=location, help="save the model's answers as a result file")
    add_json_option(parser)


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.evaluating import evaluate

    options = ("model", "split", "results", "boxes", "sentences", "k", "sets", "captions", "words", "write")
    evaluation = evaluate(arguments.data, **{name: getattr(arguments, name) for name in options})
    print(json.dumps(evaluation.figures, indent=1) if arguments.json else evaluation)
