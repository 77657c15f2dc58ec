"""Apache Beam jobs: features, proposals, text and bulk inference."""
