# docker compose --file compose.yaml --file compose.cluster.yaml up
# Each service runs once, on one machine, and only the containers can reach it.

services:
  hopwire:
    environment:
      HOPWIRE_DATABASE_URL: postgres://hopwire:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/hopwire
      HOPWIRE_REDIS_URL: redis://redis
      HOPWIRE_KAFKA_BROKERS: kafka:9092
    # A node starts without Redis or Kafka, but not without Postgres.
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hopwire
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which is off while the image sets the database up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hopwire]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-lru]
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    restart: unless-stopped

volumes:
  postgres:
  kafka:
