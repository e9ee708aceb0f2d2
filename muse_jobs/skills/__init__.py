"""From the text of an ad or a CV to the skills of a taxonomy."""
