"""The page of commands, from the argument parser."""

import argparse
from collections import Counter
from collections.abc import Iterator

from deixis.cli import build_parser
from docs.generator.markdown import anchor, definitions

Row = tuple[str, str]
SHARED = "Shared options"
INTRODUCTION = """\
`deixis COMMAND --help` says what each prints. Results go to stdout and progress to stderr. A mistake in the input gets
a short message and exit code 2, and `DEIXIS_DEBUG=1` adds the traceback.

A model `M` is a run's folder, a folder of models, a SavedModel, `grpc[s]://HOST:PORT[/NAME[@VERSION]]` or `default`.
Without `--model`, a command uses the [default model](../how-to/ask.md#without-training). Where a command works on many
photos, whatever follows `--` goes to Apache Beam."""


def blocks() -> Iterator[str]:
    commands = {parser.prog.removeprefix("deixis "): (parser, summary) for parser, summary in _commands(build_parser())}
    rows = {name: list(map(_row, _arguments(parser))) for name, (parser, _) in commands.items()}
    shared = _shared([row for own in rows.values() for row in own])
    yield "# Commands"
    yield ", ".join(f"[`{name}`]({anchor(name)})" for name in commands) + "."
    yield INTRODUCTION
    yield f"## {SHARED}"
    yield definitions(shared)
    for name, (parser, summary) in commands.items():
        yield f"## `{name}`"
        needed = (_written(each) for each in _arguments(parser) if each.required or not each.option_strings)
        yield f"`{' '.join([parser.prog, *needed])}`"
        yield summary
        if own := [row for row in rows[name] if row not in shared]:
            yield definitions(own)
        if others := [row[0] for row in rows[name] if row in shared]:
            yield f"[Shared]({anchor(SHARED)}): {', '.join(others)}."


def _shared(rows: list[Row]) -> list[Row]:
    """The options that mean the same in most of the commands that have them."""
    uses = Counter(written for written, _ in rows)
    return [row for row, count in Counter(rows).items() if row[0].startswith("`-") and count > max(uses[row[0]] / 2, 1)]


def _arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    return [each for each in parser._actions if not isinstance(each, argparse._HelpAction)]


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


def _row(action: argparse.Action) -> Row:
    if not action.help:
        raise ValueError(f"{_written(action)} has no help. Write one.")
    return f"`{_written(action)}`", action.help % vars(action)
