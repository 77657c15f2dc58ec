"""Writes the reference pages that are drawn from the code. `make docs` runs it."""

from docs.generator.pages import REFERENCE, pages

for name, text in pages().items():
    (REFERENCE / name).write_text(text)
