"""The stages that only captioning needs."""
