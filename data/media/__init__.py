"""Photos and clips as files, and their pixels."""
