{{/* A StatefulSet's name may have 52 characters, as its pods' labels add to it. */}}
{{- define "spout.name" -}}
{{ ternary .Release.Name (printf "%s-spout" .Release.Name) (contains "spout" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "spout.selector" -}}
app.kubernetes.io/name: spout
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spout.metadata" -}}
name: {{ include "spout.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "spout.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
