"""SigLIP (Zhai et al. 2023): a photo tower and a text tower whose vectors can be compared."""
