"""The columns of seekers and ads, their limits, and their conversion from protobuf."""
