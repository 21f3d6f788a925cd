{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}
  labels: {{- include "coalray.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coalray.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "coalray.labels" $ | nindent 14 }}
    - from: [{{ toJson .operator }}]
      ports: [{port: 8265, protocol: TCP}, {port: 8000, protocol: TCP}]
    {{- /* A rule with an empty `from` would let everyone in. */}}
    {{- with .clients }}
    - from: {{ toJson . }}
      ports: [{port: 8000, protocol: TCP}]
    {{- end }}
{{- end }}
{{- end }}
