"""The gateway: it admits a request, has it encoded, fans it out to the shards, and pages."""
