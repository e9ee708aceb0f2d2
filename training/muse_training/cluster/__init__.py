"""Where the work runs: starting or joining Ray, and finding a GPU."""
