# Two nodes, each named after its pod. Change the two `database` lines and the `image`, and make the
# Secret first, as docs/containers.md says.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailrace
data:
  tailrace.conf: |
    [cluster]
    name = shop
    key_file = /secrets/key
    log_format = json

    [node tailrace-0]
    database = host=east-db dbname=shop user=postgres password=${file:/secrets/password}
    data_dir = /var/lib/tailrace/tailrace-0
    address = tailrace-0.tailrace:7400
    listen = 0.0.0.0
    http = 0.0.0.0:9400
    http_token = ${file:/secrets/token}

    [node tailrace-1]
    database = host=west-db dbname=shop user=postgres password=${file:/secrets/password}
    data_dir = /var/lib/tailrace/tailrace-1
    address = tailrace-1.tailrace:7400
    listen = 0.0.0.0
    http = 0.0.0.0:9400
    http_token = ${file:/secrets/token}

    [subscription shop]
    source = tailrace-0
    target = tailrace-1
    tables = *
---
apiVersion: v1
kind: Service
metadata:
  name: tailrace
spec:
  clusterIP: None
  # A node whose database is away is not ready, and its peers must still reach it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tailrace
  ports:
    - { name: link, port: 7400, protocol: UDP }
    - { name: http, port: 9400 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tailrace
spec:
  serviceName: tailrace
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tailrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailrace
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tailrace
          image: tailrace:0.1.0
          args: [run, $(POD_NAME), --yes]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - { name: link, containerPort: 7400, protocol: UDP }
            - { name: http, containerPort: 9400 }
          # Opening large queues takes time, and the web server comes after that.
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Whole folders, since a file that is mounted by `subPath` would never change.
          volumeMounts:
            - { name: configuration, mountPath: /etc/tailrace, readOnly: true }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: data, mountPath: /var/lib/tailrace }
      volumes:
        - name: configuration
          configMap:
            name: tailrace
        - name: secrets
          secret:
            secretName: tailrace
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 80Gi
