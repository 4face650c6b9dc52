# helm install orders docs/examples/chart -f docs/examples/chart/run.yaml
image:
  repository: registry.example.com/spout
# It holds SPOUT_TOKEN, for the API and the metrics.
existingSecret: orders
serviceMonitor:
  tokenKey: SPOUT_TOKEN
config: |
  kafka.bootstrap.servers = "kafka.example.com:9092"
  source.topics = ["orders"]
  transform = [{ jq = '.email = "***"' }]
  sink = [{ type = "kafka", topic = "orders.clean" }]
