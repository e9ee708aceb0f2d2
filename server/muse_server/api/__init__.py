"""The gRPC servers, their servicers and authentication. They translate, and decide nothing."""
