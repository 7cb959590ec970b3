# One node on SQLite. compose.cluster.yaml adds Postgres, Redis and Kafka.
name: hopwire

services:
  hopwire:
    build:
      context: ../..
      dockerfile: packaging/docker/Dockerfile
    environment:
      HOPWIRE_BASE_URL: ${HOPWIRE_BASE_URL:-http://localhost:8080}
      HOPWIRE_TRUSTED_PROXIES:
      HOPWIRE_ADMIN_LISTEN: 0.0.0.0:8081
      # For `docker compose exec hopwire hopwire link list` and the like.
      HOPWIRE_URL: http://127.0.0.1:8081
    ports:
      - "8080:8080"
      # The API, the console and the metrics, for this machine only.
      - "127.0.0.1:8081:8081"
    volumes:
      - data:/data
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # --drain-time, then up to 10 s for requests and 5 s for flushing.
    stop_grace_period: 30s

volumes:
  data:
