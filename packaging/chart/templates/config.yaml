apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nettb.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
data:
  nettb.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
