"""What writing a data set needs, whatever the format."""
