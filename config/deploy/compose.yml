# One node with Kafka, MySQL, Prometheus and Grafana, reachable from this machine only. Put the four
# secrets in a file named .env in this directory. Generate each with `openssl rand -hex 32`.
name: seckill

services:
  seckill:
    build: {context: ../.., dockerfile: config/deploy/Dockerfile}
    environment:
      SECKILL_ADMIN_KEY: ${SECKILL_ADMIN_KEY:?}
      SECKILL_JWT_SECRET: ${SECKILL_JWT_SECRET:?}
      # The image's certificate is self-signed, and the network is private to this Compose project.
      SECKILL_DATABASE: mysql://seckill:${MYSQL_PASSWORD:?}@mysql:3306/seckill?ssl-mode=required
      SECKILL_KAFKA: kafka:9092
      SECKILL_ADVERTISE: seckill:8080
      SECKILL_METRICS_LISTEN: 0.0.0.0:9100
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["seckill:/data"]
    depends_on: [kafka, mysql]
    stop_grace_period: 75s
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

  mysql:
    image: mysql:9
    environment:
      MYSQL_DATABASE: seckill
      MYSQL_USER: seckill
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: ["mysql:/var/lib/mysql"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:latest
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:latest
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yml:/etc/grafana/provisioning/datasources/seckill.yml:ro
      - ../grafana/provider.yml:/etc/grafana/provisioning/dashboards/seckill.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/seckill.json:ro
    restart: unless-stopped

volumes:
  seckill:
  kafka:
  mysql:
  prometheus:
