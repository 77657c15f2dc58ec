"""The stages that only referring expressions need."""
