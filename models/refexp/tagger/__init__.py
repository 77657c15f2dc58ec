"""A learnt semantic parser: it tags each word with its role, and reads the rest of a program from the whole phrase."""
