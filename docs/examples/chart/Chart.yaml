apiVersion: v2
name: spout
description: One Spout pipeline, or a fleet of Spout servers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
