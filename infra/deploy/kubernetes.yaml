# A cluster for the Dask Kubernetes operator. Push the images and put their names here, and make
# the secret saiten-storage with the workers' AWS_* variables, and OPENAI_API_KEY for a judge.
# A Dask port runs any code that is sent to it, so it takes only those who hold the key in the
# secret saiten-tls. docs/reference/operations.md says how to make that.
# Drivers are pods labelled saiten-driver: "true". They have the workers' TLS volume and settings,
# and use --scheduler tls://saiten-scheduler:8786.
apiVersion: v1
kind: ConfigMap
metadata:
  name: saiten-tls
data:
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /etc/saiten-tls/ca.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /etc/saiten-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /etc/saiten-tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /etc/saiten-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /etc/saiten-tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /etc/saiten-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /etc/saiten-tls/tls.key
---
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: saiten
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: { fsGroup: 1000 }
      volumes:
        - { name: tls, secret: { secretName: saiten-tls, defaultMode: 0440 } }
      containers:
        - name: scheduler
          image: registry.example.com/saiten:cpu
          args: [dask, scheduler, --protocol=tls, --no-dashboard]
          env:
            # The operator has no key, so it scales through this HTTP API, which runs no code.
            # Dask's other pages would show its logs and its tasks' errors.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health", "distributed.http.scheduler.api"]'
          envFrom:
            - configMapRef: { name: saiten-tls }
          volumeMounts:
            - { name: tls, mountPath: /etc/saiten-tls, readOnly: true }
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
          resources:
            requests: { cpu: "1", memory: 1Gi }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: saiten
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP }
  worker:
    replicas: 8
    spec:
      automountServiceAccountToken: false
      securityContext: { fsGroup: 1000 }
      volumes:
        - { name: tls, secret: { secretName: saiten-tls, defaultMode: 0440 } }
      containers:
        # One worker in a pod, because the operator scales down by retiring a pod's worker.
        - name: worker
          image: registry.example.com/saiten:cpu
          args: [saiten, worker, "tls://saiten-scheduler:8786", --workers=1, --host=$(POD_IP)]
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          envFrom:
            - secretRef: { name: saiten-storage }
            - configMapRef: { name: saiten-tls }
          volumeMounts:
            - { name: tls, mountPath: /etc/saiten-tls, readOnly: true }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: saiten-gpu
spec:
  cluster: saiten
  worker:
    replicas: 1
    spec:
      automountServiceAccountToken: false
      securityContext: { fsGroup: 1000 }
      volumes:
        - { name: tls, secret: { secretName: saiten-tls, defaultMode: 0440 } }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: worker
          image: registry.example.com/saiten:gpu
          args: [saiten, worker, "tls://saiten-scheduler:8786", --gpu, --host=$(POD_IP)]
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          envFrom:
            - secretRef: { name: saiten-storage }
            - configMapRef: { name: saiten-tls }
          volumeMounts:
            - { name: tls, mountPath: /etc/saiten-tls, readOnly: true }
          resources:
            requests: { cpu: "1", memory: 8Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: "1" }
---
# The HTTP API can retire workers, so it needs a network plugin that enforces this policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: saiten
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: saiten }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { dask.org/cluster-name: saiten }
        - podSelector:
            matchLabels: { saiten-driver: "true" }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
