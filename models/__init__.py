"""Keras models: backbones, the detector, the speaker, the captioner and beam search."""
