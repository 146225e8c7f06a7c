"""Hallucination detectors: the evidence that they use, their methods, and a saved detector."""
