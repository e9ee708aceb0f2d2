"""From a dataset to the arrays that training reads."""
