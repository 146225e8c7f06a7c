"""Stages, shards and resuming. The only writer of a run folder."""
