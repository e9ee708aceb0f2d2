"""The learning in `muse retrain`: screening new events, training a candidate, and its gates."""
