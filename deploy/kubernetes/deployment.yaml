apiVersion: apps/v1
kind: Deployment
metadata:
  name: queen-supervisor
spec:
  # No replicas: the autoscaler owns that field.
  selector:
    matchLabels:
      app.kubernetes.io/name: queen-supervisor
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queen-supervisor
    spec:
      # At least shutdown_grace + 15.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # A Service named queen would put QUEEN_* variables in the workers' environment.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: supervisor
          image: queen-supervisor
          env:
            # So that `kubectl exec ... queen-ctl status` needs no flag.
            - name: QUEEN_SUPERVISOR_STATE_DIRECTORY
              value: /run/queen/state
          ports:
            - name: http
              containerPort: 9100
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            # Laravel's export may take a minute.
            failureThreshold: 45
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/queen/config, readOnly: true }
            - { name: secrets, mountPath: /etc/queen/secrets, readOnly: true }
            - { name: state, mountPath: /run/queen }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: queen-supervisor
        - name: secrets
          secret:
            secretName: queen-supervisor
            defaultMode: 288 # 0440
        - name: state
          # In memory it is sticky. On disk anyone could replace the state directory, and the master refuses.
          # The history takes up to 100 MiB of it, with 256 queues.
          emptyDir: { medium: Memory, sizeLimit: 128Mi }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
