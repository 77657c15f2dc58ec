"""Describe, locate and caption particular things in photos."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import deixis
from deixis.core.errors import as_users_error
from deixis.core.startup import silence_libraries

COMMANDS = (
    *("demo", "train", "run", "locate", "describe", "detect", "caption", "teach"),
    *("label", "audit", "convert", "ui"),
    *("evaluate", "rate", "serve", "rollback", "export"),
    *("compile", "cache"),
)
USER_ERROR = 2
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USER_ERROR, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="deixis", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"deixis {deixis.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"deixis.commands.{name}")
        summary = str(module.__doc__).partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(command=module.main)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """What follows `--` in a command with Beam jobs belongs to Beam; elsewhere `--` has its usual meaning.

    A question may have a phrase or a file after `--`, so there Beam gets only what starts with an option.
    """
    own, beam_options = list(argv), []
    before, after = (own[: own.index("--")], own[own.index("--") + 1 :]) if "--" in own else (own, [])
    is_question = own[:1] in (["locate"], ["detect"], ["describe"]) and "".join(after[:1]).startswith("--")
    if is_question or own[:1] in (["train"], ["run"], ["label"], ["audit"], ["compile"]):
        own, beam_options = before, after
    return build_parser().parse_args(own, argparse.Namespace(beam_options=beam_options))


def _print_whatever_the_encoding() -> None:
    """A letter that the output's encoding lacks is escaped, so that it doesn't cost the user the answer."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        keeps_every_byte = (sys.stdout.encoding, sys.stdout.errors) == ("utf-8", "surrogateescape")
        sys.stdout.reconfigure(errors=sys.stdout.errors if keeps_every_byte else "backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    debugging = bool(os.environ.get("DEIXIS_DEBUG"))
    _print_whatever_the_encoding()
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        if not debugging:
            silence_libraries()
        arguments.command(arguments)
    except Exception as error:
        if debugging or (message := as_users_error(error)) is None:
            raise
        print(f"deixis: {message}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("deixis: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
