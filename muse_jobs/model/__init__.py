"""The model folder, and the immutable-folder format that snapshots share."""
