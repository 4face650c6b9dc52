# Turns on each part of the chart that its examples leave off, so that it is validated too. There is no schema here for a
# ServiceMonitor, so only the end-to-end tests render that.
image: { tag: "1.0", pullSecrets: [registry] }
files: { geo.csv: "eu,1\n" }
base64Files: { empty.wasm: AGFzbQ0AAQA= }
secrets: { PASSWORD: "123" }
existingFilesSecret: keys
env: { RUST_LOG: warn }
address: "[::]"
terminationGracePeriodSeconds: 120
state: { storageClass: fast }
disruptionBudget: { maxUnavailable: 25% }
serviceAccount: { annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/spout" } }
podAnnotations: { example.com/team: billing }
podLabels: { team: billing }
nodeSelector: { kubernetes.io/arch: amd64 }
tolerations: [{ key: dedicated, operator: Exists }]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: kubernetes.io/hostname }]
volumes: [{ name: plugins, persistentVolumeClaim: { claimName: plugins } }]
volumeMounts: [{ name: plugins, mountPath: /plugins }]
