# MODELS=/absolute/path/to/a/run/serving docker compose -f deploy/compose.yaml up
services:
  serving:
    image: tensorflow/serving:${TF_SERVING_VERSION:-2.21.0}
    entrypoint: [tensorflow_model_server]
    # No --enable_batching: one corrupt photo would fail every request batched with it.
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=5
      - --allow_version_labels_for_unavailable_models=true
      - --monitoring_config_file=/config/monitoring.config
    environment:
      TF_ENABLE_ONEDNN_OPTS: "1"  # Off by default on AMD processors.
      TF_ONEDNN_USE_SYSTEM_ALLOCATOR: "1"  # oneDNN's own allocator keeps an unloaded model's memory.
    ports:  # The server has no authentication.
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
    volumes:
      - ${MODELS:?Set MODELS to the absolute path of a folder of models}:/models:ro
      - ./:/config:ro
    init: true
    restart: unless-stopped
