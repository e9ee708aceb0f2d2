"""From tables to the numbers that the towers and the reranker read."""
