"""What the processes of a cluster share: discovery, replicas, releases and supervision."""
