apiVersion: v1
kind: Service
metadata:
  name: {{ include "history.name" . }}
  labels: {{- include "history.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "history.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
