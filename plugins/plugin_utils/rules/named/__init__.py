"""Rules for the files that flags name: one module for each kind. `rules/contents.py` is the way in."""
