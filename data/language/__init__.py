"""English words, and what people call a data set's classes."""
