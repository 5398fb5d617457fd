apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nettb.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nettb
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nettb
      annotations:
        # A new config is rolled out as a new image is, and so a bad one stops at the first nodes.
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
    spec:
      # The pod must start before the node has a pod network, and sees the pods' veths from the node.
      hostNetwork: true
      # For the names of processes in `nettb flows`, and the node's cgroups in a rule.
      hostPID: true
      serviceAccountName: nettb
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: nettb
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - nettb-agent
            - --node=$(NODE)
            - --config=/etc/nettb/nettb.yaml
            - --listen=:{{ .Values.port }}
            {{- range .Values.metricsFrom }}
            - {{ print "--metrics-from=" . | quote }}
            {{- end }}
            - --bin-dir=/host{{ .Values.paths.plugins }}
            - --conf=/host{{ .Values.paths.networks }}
            - --cache-dir=/host{{ .Values.paths.cache }}
            - --force={{ .Values.force }}
            - --uninstall={{ .Values.uninstall }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 10}
          resources: {{ toJson .Values.resources }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/nettb, readOnly: true}
            - {name: plugins, mountPath: {{ print "/host" .Values.paths.plugins | quote }}}
            - {name: networks, mountPath: {{ print "/host" .Values.paths.networks | quote }}}
            - {name: cache, mountPath: {{ print "/host" .Values.paths.cache | quote }}, readOnly: true}
            # The bpffs must be the node's, whichever side mounts it first.
            - {name: state, mountPath: /run/nettb, mountPropagation: Bidirectional}
            - {name: usage, mountPath: /var/lib/nettb}
            # A pod's namespace must have the path by which the runtime names it.
            - {name: namespaces, mountPath: {{ quote .Values.paths.namespaces }}, mountPropagation: HostToContainer}
      volumes:
        - {name: config, configMap: {name: nettb}}
        - {name: state, hostPath: {path: /run/nettb, type: DirectoryOrCreate}}
        - {name: usage, hostPath: {path: /var/lib/nettb, type: DirectoryOrCreate}}
        {{- range $name, $path := .Values.paths }}
        - {name: {{ $name }}, hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}}
        {{- end }}
