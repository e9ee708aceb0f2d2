"""`muse retrain`: from a catalogue's new events to a new release in service."""
