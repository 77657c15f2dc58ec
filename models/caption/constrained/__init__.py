"""The captioner of the `caption` recipe: a tagger, a decoder of tags, and a search that must use new words."""
