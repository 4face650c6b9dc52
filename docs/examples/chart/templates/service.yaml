apiVersion: v1
kind: Service
metadata: {{- include "spout.metadata" . | nindent 2 }}
spec:
  selector: {{- include "spout.selector" . | nindent 4 }}
  # A stalled pipeline is not ready, and that is when its API and its metrics are needed most.
  publishNotReadyAddresses: {{ eq .Values.mode "run" }}
  ports:
    - name: http
      port: {{ int .Values.port }}
      targetPort: http
