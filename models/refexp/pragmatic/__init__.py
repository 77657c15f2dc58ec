"""A listener and a speaker that reason about each other, on a frozen image-text encoder's vectors."""
