"""Prompts, exact tokens and grading: everything that works on text alone."""
