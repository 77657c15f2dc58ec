"""What has to be arranged before TensorFlow, Beam and gRPC are imported."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from deixis.core.gpus import preload_cusolver


def configure_libraries() -> None:
    """Sets what they read once, at import. A user's own setting always wins."""
    # Off by default on AMD processors, where it more than doubles the speed of a matrix product.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # A GPU must give the features that a CPU server will, and leave memory for the next process.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    preload_cusolver()


def silence_libraries() -> None:
    """Hides their start-up chatter and warnings, for a program that owns its terminal."""
    logging.basicConfig(level=logging.ERROR)
    logging.captureWarnings(True)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL)  # It logs each error that it then raises.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.meta_path.insert(0, _QuietTensorFlowFinder())


class _QuietTensorFlowFinder:
    """TensorFlow's C++ logs while it loads, before any setting applies. A hook keeps the import lazy."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = _QuietLoader(name, spec.origin)
        return spec


class _QuietLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with muted_stderr():
            super().exec_module(module)


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Discards what anything in this process writes to stderr, native code included."""
    sys.stderr.flush()
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)
