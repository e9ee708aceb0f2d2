"""`muse loadtest`: open-loop traffic against any gateway."""
