# From the checkout: serve run serve/config.yaml
# Start Ray with RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=coalray.serving.proxy.middleware, so that
# its proxy refuses a large body before buffering it and /metrics covers every replica.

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
      # min_replicas: 1
      # max_replicas: 4  # By default one for each core.
