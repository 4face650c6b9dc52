{{- if eq .Values.mode "fleet" }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "spout.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "spout.name" . }}
  # A fleet has no leader, so its servers need not start in order.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "spout.selector" . | nindent 6 }}
  template: {{- include "spout.pod" . | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.state.size }}
{{- end }}
