# From the checkout: serve run serve/config.yaml

http_options:
  # On any other address, requests are refused unless the cluster has COALRAY_API_KEY set.
  host: 127.0.0.1
  port: 8000

applications:
  - name: coalray
    route_prefix: /
    import_path: serve.app:app
    args:
      model: runs/demo  # A model or run folder, local or s3://. `make demo` makes this one.
    deployments:
      - name: detector
        num_replicas: 1
