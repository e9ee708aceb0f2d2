"""From a job title as typed, in any language, to an occupation of a taxonomy."""
