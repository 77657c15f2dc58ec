"""From predictions to numbers and reports."""
