"""One stage a module: declared inputs, output and settings. Stages know no runner."""
