"""The first tier at query time: which ads are eligible, and which of them score best."""
