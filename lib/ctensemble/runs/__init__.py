"""The run folder: writing it, and opening it again."""
