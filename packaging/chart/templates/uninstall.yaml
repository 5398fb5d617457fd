{{- define "nettb.hook" -}}
name: nettb-uninstall
namespace: {{ .Release.Namespace }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
# These exist only during `helm uninstall`, which first has every node take nettb off.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nettb.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nettb.hook" . | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [nettb], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nettb.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nettb-uninstall}
subjects:
  - {kind: ServiceAccount, name: nettb-uninstall, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "nettb.hook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      # It must not depend on the plugin that it removes.
      hostNetwork: true
      serviceAccountName: nettb-uninstall
      nodeSelector: {{ toJson .Values.nodeSelector }}
      # Unlike the DaemonSet's, these keep it off a node that is down.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: uninstall
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [nettb-agent, --uninstall-nodes={{ .Release.Namespace }}]
