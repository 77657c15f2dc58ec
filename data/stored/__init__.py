"""Our own formats: data sets between stages, TFRecords of features, and the feature cache."""
