"""Demonstrations, and a small policy trained on them."""
