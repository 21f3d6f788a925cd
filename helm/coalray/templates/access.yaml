# The pods' identity. It has no rights here: KubeRay grants its autoscaler what that needs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "coalray.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- with .Values.users }}
---
# All that `coalray cluster` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-user
  labels: {{- include "coalray.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $.Release.Name }}-blueprints], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [list, create, patch]}
  - {apiGroups: [ray.io], resources: [rayservices], resourceNames: [{{ $.Release.Name }}], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-user
  labels: {{- include "coalray.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-user}
subjects: {{ toJson . }}
{{- end }}
