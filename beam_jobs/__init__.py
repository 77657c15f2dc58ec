"""Apache Beam jobs: features, vocabulary, TFRecords and bulk inference."""
