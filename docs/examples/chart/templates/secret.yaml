{{- if .Values.secrets }}
apiVersion: v1
kind: Secret
# The suffix keeps it apart from an existingSecret that is named after the release.
metadata: {{- include "spout.metadata" . | fromYaml | merge (dict "name" (printf "%s-values" (include "spout.name" .))) | toYaml | nindent 2 }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
