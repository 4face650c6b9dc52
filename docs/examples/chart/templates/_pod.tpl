{{- define "spout.pod" -}}
{{- $isFleet := eq .Values.mode "fleet" -}}
{{- $file := printf "/etc/spout/%s" (include "spout.configName" .) -}}
metadata:
  labels:
    {{- merge (include "spout.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    # A change to either replaces the pods.
    checksum/config: {{ list (include "spout.config" .) .Values.files .Values.base64Files | toJson | sha256sum | quote }}
    checksum/secrets: {{ toJson .Values.secrets | sha256sum | quote }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "spout.name" . }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ include "spout.gracePeriod" . }}
  securityContext:
    {{- $fixed := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- merge $fixed (.Values.podSecurityContext | default dict) | toYaml | nindent 4 }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}: {{- toYaml $value | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: spout
      {{- $repository := required "set image.repository to where you pushed the image: none is published" .Values.image.repository }}
      image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [/usr/local/bin/spout]
      {{- if $isFleet }}
      args: [serve, {{ quote $file }}]
      {{- else }}
      args: [run, {{ quote $file }}, --listen, "{{ .Values.address }}:{{ int .Values.port }}"]
      {{- end }}
      env:
        # Anyone may write to an emptyDir, so Spout makes a private folder inside it.
        - name: SPOUT_CACHE
          value: /var/cache/spout/code
        - name: TMPDIR
          value: /var/cache/spout
        {{- range $name, $value := .Values.env }}
        - name: {{ quote $name }}
          value: {{ quote $value }}
        {{- end }}
      {{- if or .Values.existingSecret .Values.secrets }}
      envFrom:
        {{- with .Values.existingSecret }}
        - secretRef:
            name: {{ quote . }}
        {{- end }}
        {{- if .Values.secrets }}
        - secretRef:
            name: {{ include "spout.name" . }}-values
        {{- end }}
      {{- end }}
      ports:
        - name: http
          containerPort: {{ int .Values.port }}
      {{- $scheme := include "spout.scheme" . }}
      # Plugins are compiled before `spout run` listens, which can take minutes on a small share of a core.
      startupProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 300
      livenessProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - { name: config, mountPath: /etc/spout, readOnly: true }
        - { name: cache, mountPath: /var/cache/spout }
        {{- if $isFleet }}
        - { name: state, mountPath: /var/lib/spout }
        {{- end }}
        {{- if .Values.existingFilesSecret }}
        - { name: secret-files, mountPath: /etc/spout-secrets, readOnly: true }
        {{- end }}
        {{- with .Values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "spout.name" . }}
    - name: cache
      emptyDir: {}
    {{- with .Values.existingFilesSecret }}
    - name: secret-files
      secret:
        secretName: {{ quote . }}
    {{- end }}
    {{- with .Values.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
