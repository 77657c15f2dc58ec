"""Settings that TensorFlow, Keras and gRPC read once, when they are imported."""

import os


def configure_libraries() -> None:
    """Call before importing them. A user's own setting always wins."""
    # Off by default on AMD processors, where it more than doubles the speed of a matrix product.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
