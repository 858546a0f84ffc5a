# Two tiers: SDKs send to the Service `oddtrace`, whose gateways route each trace to one scorer.
# Set the image and JAEGER_ENDPOINT. To add a scorer, raise `replicas`, then add it to SCORERS.
apiVersion: v1
kind: Service
metadata:
  name: oddtrace
spec:
  selector: {app: oddtrace-gateway}
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oddtrace-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: oddtrace-gateway}
  template:
    metadata:
      labels: {app: oddtrace-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8888"}
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: gateway
          image: oddtrace:0.1.0
          args: [--config, /opt/oddtrace/config/scale-out-gateway.yaml]
          env:
            - name: SCORERS
              value: >-
                [oddtrace-scorer-0.oddtrace-scorer:4317,
                oddtrace-scorer-1.oddtrace-scorer:4317,
                oddtrace-scorer-2.oddtrace-scorer:4317]
            - {name: GOMEMLIMIT, value: 700MiB}
          ports:
            - {name: metrics, containerPort: 8888}
          readinessProbe:
            httpGet: {port: 13133}
          # Keeps accepting until the Service has stopped sending here.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oddtrace-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: oddtrace-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: oddtrace-scorer
spec:
  clusterIP: None
  # A restarted scorer's name then resolves as early as it can.
  publishNotReadyAddresses: true
  selector: {app: oddtrace-scorer}
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: oddtrace-scorer
spec:
  serviceName: oddtrace-scorer
  replicas: 3
  # Lets the gateways deliver one scorer's backlog before the next one restarts.
  minReadySeconds: 45
  selector:
    matchLabels: {app: oddtrace-scorer}
  template:
    metadata:
      labels: {app: oddtrace-scorer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8888"}
    spec:
      # Time to decide what is pending, save the baselines, and wait 10 s on a dead back end.
      # There is no preStop: gateways address a scorer by name and queue while it is away.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      containers:
        - name: scorer
          image: oddtrace:0.1.0
          args: [--config, /opt/oddtrace/config/scale-out-scorer.yaml]
          env:
            - {name: JAEGER_ENDPOINT, value: "jaeger:4317"}
            - {name: STATE_DIRECTORY, value: /var/lib/oddtrace}
          ports:
            - {name: metrics, containerPort: 8888}
          readinessProbe:
            httpGet: {port: 13133}
          # The default max_memory_mib of 512, plus the Collector itself.
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 768Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: baselines, mountPath: /var/lib/oddtrace}
  volumeClaimTemplates:
    - metadata:
        name: baselines
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oddtrace-scorer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: oddtrace-scorer}
