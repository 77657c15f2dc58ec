"""The learnt listeners and speaker, on a frozen image-text encoder's vectors."""
