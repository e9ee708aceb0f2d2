# Trains a model and builds its shards, on a Ray cluster that lives for this job alone.
# Set the image, the paths and the sizes, then run `kubectl create -f` on this file. It needs KubeRay
# 1.6 or later, and two claims that all its pods can write to: muse-data and muse-releases.
#
# - For the next release, change the folder `first`, because a folder is never replaced.
# - To index the live catalogue, remove --ads. The URL comes from the Secret muse-database.
# - With no GPU, remove --device cuda and the limit nvidia.com/gpu.
# - To continue a run that stopped, add --resume.
#
# Ray does not encrypt its traffic, and whoever has its token can run code that reads the dataset.
# Run the job in a namespace that other workloads cannot reach.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: muse-train-
spec:
  # Outside the quotes, KubeRay would run what follows && in its submitter and not on the cluster.
  entrypoint: >-
    sh -c "muse train /data/dataset --out /releases/first/model
    --checkpoints /data/checkpoints --address auto --workers 2 --device cuda
    && muse shard /releases/first/model --out /releases/first/shards
    --ads /data/dataset/open_ads.parquet --address auto"
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  activeDeadlineSeconds: 43200
  rayClusterSpec:
    rayVersion: 2.61.0
    # This Ray does not start without a token. KubeRay makes one and gives it to every pod.
    authOptions: { mode: token }
    headGroupSpec:
      # The head reads the tables, fits the features and exports. It takes no task.
      rayStartParams: { num-cpus: "0" }
      template:
        spec:
          securityContext: &user { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
          containers:
            - name: head
              image: &image muse-training:0.1.0
              env:
                # Without --ads, `muse shard` indexes this catalogue.
                - name: MUSE_DATABASE
                  valueFrom:
                    secretKeyRef: { name: muse-database, key: url, optional: true }
              resources:
                limits: { cpu: "4", memory: 16Gi }
              volumeMounts: &mounts
                - { name: data, mountPath: /data }
                - { name: releases, mountPath: /releases }
          volumes: &volumes
            - name: data
              persistentVolumeClaim: { claimName: muse-data }
            - name: releases
              persistentVolumeClaim: { claimName: muse-releases }
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: *image
                resources:
                  limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }
                volumeMounts: *mounts
            volumes: *volumes
