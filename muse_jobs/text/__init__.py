"""Text to words, character n-grams and embeddings."""
