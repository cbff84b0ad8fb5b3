# From the project root: docker build -f config/deploy/Dockerfile -t seckill .
FROM rust:1.100-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 seckill && install -d -o seckill -m 700 /data
COPY --from=build /src/target/release/seckill /usr/local/bin/
USER seckill
ENV SECKILL_DATA_DIR=/data SECKILL_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["seckill"]
CMD ["serve"]
