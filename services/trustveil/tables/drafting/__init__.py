"""A first policy for a table, guessed from its columns' names and values."""
