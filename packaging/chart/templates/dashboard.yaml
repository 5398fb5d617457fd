{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nettb-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace }}
  labels:
    app.kubernetes.io/name: nettb
    grafana_dashboard: "1"
data:
  nettb.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
