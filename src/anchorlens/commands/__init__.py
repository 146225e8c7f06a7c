"""The Python function behind each command. Each checks its arguments before it imports torch."""
