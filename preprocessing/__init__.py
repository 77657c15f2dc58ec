"""Decoding, cropping and tokenising, which Beam and the exported graph share."""
