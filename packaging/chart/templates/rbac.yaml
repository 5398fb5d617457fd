apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nettb.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nettb.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [nettb.github.io], resources: [budgets], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [nettb.github.io], resources: [budgetparts], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "nettb.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nettb}
subjects:
  - {kind: ServiceAccount, name: nettb, namespace: {{ .Release.Namespace }}}
