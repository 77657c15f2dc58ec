"""The graphs that go from encoded photos and raw text to answers, and the SavedModels that hold them."""
