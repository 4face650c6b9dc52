{{/* A pipeline is named after its file, and its group after the pipeline. So two releases never share a group by chance. */}}
{{- define "spout.configName" -}}
{{ ternary "host" .Release.Name (eq .Values.mode "fleet") }}.toml
{{- end }}

{{/* The value `config`, less a byte order mark, which may only stand at a file's start. */}}
{{- define "spout.givenConfig" -}}
{{ required "set `config` to the text of a pipeline file or a host file, as with --set-file config=orders.toml" .Values.config | trimPrefix "\ufeff" }}
{{- end }}

{{/* The file that Spout reads. */}}
{{- define "spout.config" -}}
{{- $given := include "spout.givenConfig" . }}
{{- $keys := fromToml $given }}
{{- with $keys.Error }}
  {{- fail (printf "`config` is not TOML that Helm can read: %s" .) }}
{{- end }}
{{- if and (dig "source" "assign" nil $keys) (gt (int .Values.replicas) 1) }}
  {{- fail "with `assign`, every pod would deliver every record: set replicas to 1, or use `topics`" }}
{{- end }}
{{- if eq .Values.mode "fleet" }}
  {{- if not $keys.fleet }}
    {{- fail "the host file needs a [fleet], or each server would have deployments of its own" }}
  {{- end }}
  {{- if or $keys.listen $keys.state }}
    {{- fail "take `listen` and `state` out of the host file: the chart sets them, from `address`, `port` and its volume" }}
  {{- end }}
  {{- /* Spout makes its state folder private, which it cannot do to the root of a volume. */}}
  {{- printf "listen = \"%s:%d\"\nstate = \"/var/lib/spout/state\"\n" .Values.address (int .Values.port) }}
{{- end }}
{{- $given }}
{{- end }}

{{- define "spout.scheme" -}}
{{ if (include "spout.givenConfig" . | fromToml).tls }}HTTPS{{ else }}HTTP{{ end }}
{{- end }}

{{- define "spout.gracePeriod" -}}
{{- $drain := "60s" }}
{{- if eq .Values.mode "run" }}
  {{- $drain = include "spout.givenConfig" . | fromToml | dig "commit" "drain" "20s" | toString }}
{{- end }}
{{- /* Helm reads a duration only to add it to a date, and adds nothing if it cannot read it. */}}
{{- $later := toDate "2006-01-02Z07" "1970-01-01Z" | dateModify (nospace $drain | lower) }}
{{- $given := int .Values.terminationGracePeriodSeconds }}
{{- if and (not $given) (eq $later.UnixMilli 0) }}
  {{- fail (printf "Helm cannot read the commit.drain %q: set terminationGracePeriodSeconds to more than that" $drain) }}
{{- end }}
{{- if and $given (le $given $later.Unix) }}
  {{- fail (printf "terminationGracePeriodSeconds must be more than the drain of %s, or work is cut off and repeated" $drain) }}
{{- end }}
{{- $given | default (add $later.Unix 15) }}
{{- end }}
