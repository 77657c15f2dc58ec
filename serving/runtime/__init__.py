"""Finding, loading and calling a SavedModel, here or on a server, without TensorFlow's Python package."""
