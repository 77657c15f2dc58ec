"""The Deep Compositional Captioner of Hendricks et al. 2016."""
