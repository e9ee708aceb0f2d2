"""`muse benchmark`: what the product costs on this machine, beside what the usual ways cost."""
