"""Places by name: addresses, tables of towns, and the gazetteer that a model carries."""
