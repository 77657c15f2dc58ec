"""The stages that only the pragmatic listener and speaker need."""
