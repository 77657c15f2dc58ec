"""What every other part stands on: errors, limits, storage, locks, progress and settings."""
