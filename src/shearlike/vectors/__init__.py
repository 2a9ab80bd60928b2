"""Labelled data vectors and theory tables, and the operations that match them."""
