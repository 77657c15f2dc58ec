import subprocess
import sys

from deixis.core.children import tethered

PARENT = """
import subprocess, sys
from deixis.core.children import tethered

with tethered([sys.executable, "-c", "import time; print('begun', flush=True); time.sleep(600)"]) as child:
    subprocess.run(**child)
"""


def test_a_child_ends_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "begun\n"
        parent.kill()
        # The child holds the pipe too, so the output ends only when it does.
        assert parent.communicate(timeout=120) == ("", None)


def test_a_child_keeps_its_arguments_and_its_exit_code_and_has_no_input():
    script = "import sys; print(sys.argv[1:], repr(sys.stdin.read())); sys.exit(3)"
    with tethered([sys.executable, "-c", script, "a  b", "$HOME *", ""]) as child:
        result = subprocess.run(**child, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (3, "['a  b', '$HOME *', ''] ''\n", "")
