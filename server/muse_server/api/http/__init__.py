"""The public services over HTTP, by the Connect protocol's unary calls, and the page."""
