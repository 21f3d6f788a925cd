{{- if .Values.dashboard.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{- include "coalray.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "coalray.labels" . | nindent 6 }}
      app.kubernetes.io/component: dashboard
  {{- $command := list "coalray" "dashboard" (include "coalray.job" . | fromYaml).out "--wait" }}
  {{- $pod := merge (dict "root" . "role" "dashboard" "command" $command) .Values.dashboard }}
  template: {{- include "coalray.pod" $pod | nindent 4 }}
{{- end }}
