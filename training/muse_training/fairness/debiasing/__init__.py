"""The trade-off of adversarial debiasing: recall against leakage and gaps."""
