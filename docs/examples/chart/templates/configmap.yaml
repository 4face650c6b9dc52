{{- $name := include "spout.configName" . }}
{{- if or (hasKey .Values.files $name) (hasKey .Values.base64Files $name) }}
{{- fail (printf "%s is the name that `config` gets: call the other file something else" $name) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "spout.metadata" . | nindent 2 }}
data: {{- merge (dict $name (include "spout.config" .)) .Values.files | toYaml | nindent 2 }}
{{- with .Values.base64Files }}
binaryData:
  {{- range $name, $text := . }}
  {{ quote $name }}: {{ nospace $text | quote }}
  {{- end }}
{{- end }}
