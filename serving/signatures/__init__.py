"""The graphs that go from encoded photos and raw text to answers."""
