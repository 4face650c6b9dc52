# helm install spout docs/examples/chart -f docs/examples/chart/fleet.yaml
mode: fleet
replicas: 3
image:
  repository: registry.example.com/spout
# It holds SPOUT_ADMIN_TOKEN, SPOUT_FLEET_SECRET and ACME_TOKEN.
existingSecret: spout
serviceMonitor:
  tokenKey: SPOUT_ADMIN_TOKEN
config: |
  admin_token = "${SPOUT_ADMIN_TOKEN}"
  kafka.bootstrap.servers = "kafka.example.com:9092"

  [fleet]
  topic = "_spout"
  secret = "${SPOUT_FLEET_SECRET}"

  [tenant.acme]
  token = "${ACME_TOKEN}"
  read = ['acme\..*']
  write = ['acme\..*']
