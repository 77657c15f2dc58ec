"""Calling the command line as a user does, but in this process, which has TensorFlow loaded already."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from deixis import cli


def deixis(*arguments):
    """The exit code, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch.object(cli, "silence_libraries"):
        code = cli.main(list(map(str, arguments)))
    return code, out.getvalue(), err.getvalue()


def deixis_json(*arguments):
    code, out, err = deixis(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def deixis_in_new_process(*arguments):
    command = [sys.executable, "-m", "deixis.cli", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout, result.stderr


def sets(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def box_options(boxes):
    return [part for box in boxes for part in ("--box", ",".join(map(str, box)))]
