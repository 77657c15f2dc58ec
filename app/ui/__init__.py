"""The local page of `deixis ui`, and the server behind it."""
