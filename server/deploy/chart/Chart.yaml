apiVersion: v2
name: muse
description: Gateways and shard servers of the MUSE job recommender
type: application
version: 0.1.0
appVersion: 0.1.0
# The first to run sidecar containers by default.
kubeVersion: ">=1.29.0-0"
