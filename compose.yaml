# A Qdrant server for `Index(qdrant_url="http://127.0.0.1:6333")`. Start it with `docker compose up -d`.
# It has no API key, so it listens on loopback only.
services:
  qdrant:
    image: qdrant/qdrant:v1.20.2
    ports:
      - "127.0.0.1:6333:6333"
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes:
      - qdrant-storage:/qdrant/storage
    restart: unless-stopped

volumes:
  qdrant-storage:
