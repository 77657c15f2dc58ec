"""Pretrained CNNs that turn a crop into a feature vector."""
