"""The learning loop, week after simulated week, through the real API and `muse retrain`."""
