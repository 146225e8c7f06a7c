"""Linear probes, the folds that they are fitted on, and intervals for what they show."""
