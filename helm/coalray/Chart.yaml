apiVersion: v2
name: coalray
description: Train per-class generators and a foreign-object detector on KubeRay, and serve it.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
