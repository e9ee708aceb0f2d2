"""The public gRPC contract, generated from `proto/` by `make proto`."""
