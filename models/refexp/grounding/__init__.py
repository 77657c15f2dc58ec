"""From a photo and a phrase to the boxes that it means, and from a box to a phrase for it."""
