{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- $isFleet := eq $.Values.mode "fleet" }}
{{- $key := .tokenKey | default (ternary "SPOUT_TOKEN" "" (hasKey $.Values.secrets "SPOUT_TOKEN")) }}
{{- if and $isFleet (not $key) }}
{{- fail "a fleet's metrics need a token: set serviceMonitor.tokenKey to the secret with the admin's" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (include "spout.metadata" $ | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "spout.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      scheme: {{ include "spout.scheme" $ | lower }}
      interval: {{ quote .interval }}
      {{- with .tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $key }}
      {{- $secret := ternary (printf "%s-values" (include "spout.name" $)) $.Values.existingSecret (hasKey $.Values.secrets $key) }}
      authorization:
        credentials:
          name: {{ required (printf "serviceMonitor.tokenKey is %s: put that in `secrets`, or set existingSecret" $key) $secret | quote }}
          key: {{ quote $key }}
      {{- end }}
{{- end }}
{{- end }}
