"""Finding wrong classes and missing boxes, with probes that never saw the photo that they judge."""
