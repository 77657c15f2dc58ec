"""From a phrase to a program, and from a program back to plain English."""
