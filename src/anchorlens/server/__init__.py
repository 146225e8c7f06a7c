"""The HTTP server: OpenAI-style completions, each with its score."""
