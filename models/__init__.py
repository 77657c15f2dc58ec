"""Keras models: encoders, detectors, listeners, speakers and captioners, and their training."""
