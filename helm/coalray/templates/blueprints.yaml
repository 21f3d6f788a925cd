# What `coalray cluster submit` and `deploy` fill in, so that their pods are the chart's.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-blueprints
  labels: {{- include "coalray.labels" . | nindent 4 }}
data:
  root: {{ include "coalray.root" . | quote }}
  job-spec: {{ include "coalray.rayJob" . | fromYaml | toJson | quote }}
  service: {{ include "coalray.rayService" (dict "root" . "model" "") | fromYaml | toJson | quote }}
