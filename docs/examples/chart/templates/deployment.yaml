{{- if eq .Values.mode "run" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "spout.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{- include "spout.selector" . | nindent 6 }}
  template: {{- include "spout.pod" . | nindent 4 }}
{{- end }}
