{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "history.name" . }}
  labels: {{- merge (dict) .Values.serviceMonitor.labels (include "history.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "history.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # Keeps the metrics' own `cluster` label where Prometheus has one of that name too.
      honorLabels: true
      {{- if .Values.auth.enabled }}
      authorization:
        credentials:
          name: {{ .Values.auth.secret | quote }}
          key: {{ .Values.auth.readTokenKey | quote }}
      {{- end }}
{{- end }}
