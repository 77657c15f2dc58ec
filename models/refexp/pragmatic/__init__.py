"""A listener and a speaker that reason about each other, on frozen SigLIP vectors."""
