"""The one path from seekers to matches, for batch jobs, evaluation and serving."""
