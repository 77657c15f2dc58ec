"""Signatures, export, version folders, the client and the built-in server."""
