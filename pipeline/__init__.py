"""Recipes, stage graphs, the artifact store and runners."""
