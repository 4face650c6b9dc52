# `run` is a Deployment of one pipeline. `fleet` is a StatefulSet of servers.
mode: run
replicas: 2

image:
  # Required: where you pushed the image of ../Containerfile.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the text of the pipeline file, or of a fleet's host file without `listen` and `state`.
config: ""
# Files beside it, by name: text, or Base64 for a small plugin. All of them together may have 1 MiB.
files: {}
base64Files: {}

# Variables for ${VAR} in the config. The chart keeps them in a Secret.
secrets: {}
# The name of a Secret of yours, whose keys become variables.
existingSecret: ""
# The name of a Secret of yours, whose keys become files in /etc/spout-secrets.
existingFilesSecret: ""
# Variables that are no secret.
env:
  SPOUT_LOG_FORMAT: json

# Of the API, the console, the probes and the metrics.
port: 7070
# Use "[::]" on a cluster with IPv6.
address: 0.0.0.0

# The default is 15 s more than the longest drain: the pipeline's commit.drain, or 60 s in a fleet.
terminationGracePeriodSeconds: 0

resources:
  requests: { cpu: 500m, memory: 512Mi }
  limits: { memory: 2Gi }

# Each server of a fleet has a volume for its state folder.
state:
  size: 10Gi
  # The default is the cluster's.
  storageClass: ""

disruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceAccount:
  # For Amazon MSK on EKS: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/spout" }
  annotations: {}

# It needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  # The key in `secrets` or `existingSecret` with the token to scrape with. The default is SPOUT_TOKEN if `secrets` has
  # that. A fleet needs one.
  tokenKey: ""
  interval: 30s
  labels: {}
  # For a host file with `tls`.
  tlsConfig: {}

# OpenShift chooses the ids itself: set this to null there.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Further volumes, as for plugins or a watched folder.
volumes: []
volumeMounts: []
