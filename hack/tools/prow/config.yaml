plank:
  default_decoration_config_entries:
    - config:
        utility_images: {clonerefs: clonerefs, initupload: initupload, entrypoint: entrypoint, sidecar: sidecar}
        gcs_configuration: {bucket: bucket, path_strategy: explicit}
        gcs_credentials_secret: ""
