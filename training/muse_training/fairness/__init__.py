"""The audit of gaps between groups, and what adversarial debiasing buys and costs."""
