"""The steps of the recommender that follow encoding: retrieve, rerank, merge and cut."""
