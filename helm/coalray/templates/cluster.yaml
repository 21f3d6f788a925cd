{{- if .Values.cluster.enabled }}
{{- $spec := include "coalray.trainingCluster" (dict "root" . "role" "head") }}
{{- include "coalray.immutable" (dict "root" . "kind" "RayCluster" "stem" .Release.Name "spec" $spec) }}
---
# The cluster's name changes with its spec, and this one does not.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-head
  labels: {{- include "coalray.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector:
    {{- include "coalray.labels" . | nindent 4 }}
    app.kubernetes.io/component: head
  ports:
    - {name: dashboard, port: 8265}
{{- end }}
