"""Write a trained detector as one file that runs without TensorFlow."""

import argparse

from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run's folder from `train`, or one of its SavedModels")
    add("--to", choices=["onnx"], required=True, help="the format")
    add("--out", metavar="FILE", type=location, required=True, help="such as detector.onnx")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.exporting import export

    file = export(arguments.model, arguments.to, arguments.out)
    print(f"Wrote {file} ({file.stat().st_size / 1e6:,.0f} MB). It detects; phrases need the SavedModel.")
