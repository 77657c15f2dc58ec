"""Pretrained networks that turn photos and texts into vectors."""
