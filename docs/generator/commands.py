"""The page of commands, from the argument parser."""

import argparse
import inspect
from collections.abc import Iterator

from deixis.cli import build_parser
from docs.generator.markdown import anchor, table

INTRODUCTION = """\
Results go to stdout and progress to stderr. A mistake in the input gets a short message and exit code 2; set
`DEIXIS_DEBUG=1` to see tracebacks and the libraries' own logs, and `DEIXIS_PRECISION` to `float32` or `bfloat16` to
[choose the default models'](../how-to/speed-and-disk.md#bfloat16). Boxes are x, y, width and height in pixels.
Paths may be [in a bucket](../how-to/clusters.md#buckets).

A model `M` is a run's folder, a folder of models, a SavedModel, `grpc[s]://HOST:PORT[/NAME[@VERSION]]` or `default`.
VERSION is a number or a label. Without NAME, captioning asks `caption` and the rest ask `refexp`. Without `--model`, a
command uses the [default model](../how-to/ask.md#the-default-models)."""


def blocks() -> Iterator[str]:
    commands = list(_commands(build_parser()))
    yield "# Commands"
    yield INTRODUCTION
    names = ((parser.prog.removeprefix("deixis "), summary) for parser, summary in commands)
    yield table(["command", "what it does"], ([f"[`{name}`]({anchor(name)})", summary] for name, summary in names))
    for parser, summary in commands:
        arguments = [each for each in parser._actions if not isinstance(each, argparse._HelpAction)]
        yield f"## `{parser.prog.removeprefix('deixis ')}`"
        needed = (_written(each) for each in arguments if each.required or not each.option_strings)
        yield f"`{' '.join([parser.prog, *needed])}`"
        yield inspect.cleandoc(parser.description or summary)
        yield table(["argument", "meaning"], ([f"`{_written(each)}`", _help(each)] for each in arguments))
        yield parser.epilog or ""


def _commands(parser: argparse.ArgumentParser) -> Iterator[tuple[argparse.ArgumentParser, str]]:
    """Those that have no steps below them, each with its line in the help."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                command, summary = action.choices[choice.dest], str(choice.help)
                yield from list(_commands(command)) or [(command, f"{summary[0].upper()}{summary[1:].rstrip('.')}.")]


def _written(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    forms = {0: "", "+": f"{value}...", "*": f"[{value}...]", "?": f"[{value}]"}
    return " ".join([*action.option_strings, forms.get(action.nargs, value)]).strip()


def _help(action: argparse.Action) -> str:
    if not action.help:
        raise ValueError(f"{_written(action)} has no help. Write one.")
    return action.help % vars(action)
