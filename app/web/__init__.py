"""Plain HTTP routes, which take a form and answer as `--json` does."""
