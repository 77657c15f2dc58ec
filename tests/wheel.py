import shutil
import subprocess
import sys

from tests.pages import ROOT


def build_wheel(folder):
    """From a copy of the checkout, which is then removed."""
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "runs", "deixis*", "tests"))
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=folder / "source", check=True, capture_output=True)
    shutil.rmtree(folder / "source")
    return next(folder.glob("*.whl"))
