import platform
import subprocess
import sys

import pytest

# The old version leaves holes, as loading does, which the new one would fill if they shared an arena.
SCRIPT = """
import ctypes
from deixis.core.memory import Arena, configure_allocators

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

def load():
    blocks = [libc.malloc(200) for _ in range(2_000)]
    for block in blocks[::2]:
        libc.free(block)
    return {block >> 12 for block in blocks[101::2]}

configure_allocators()
arenas = [Arena() for _ in range(40)]
pages = [arena.fill(load) for arena in arenas]
print(sum(map(len, pages)) - len(set().union(*pages)))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="arenas are glibc's")
def test_versions_share_no_page():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout == "0\n"
