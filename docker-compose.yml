# Put POSTGRES_PASSWORD in a file named .env, then: docker compose up --build
services:
  renalcast:
    build: .
    environment:
      RENALCAST_DATABASE_URL: postgresql://renalcast@postgres/renalcast
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      # These are passed on from .env, where it sets them.
      RENALCAST_ALLOW_FAILED_CASES:
      RENALCAST_BODY_TIMEOUT_S:
      RENALCAST_CALIBRATION_POLL_S:
      RENALCAST_CDS_CLIENTS:
      RENALCAST_CORS_ORIGINS:
      RENALCAST_DATABASE_TIMEOUT_S:
      RENALCAST_FHIR_CODES:
      RENALCAST_FHIR_MAX_PAGES:
      RENALCAST_FHIR_SERVERS:
      RENALCAST_FHIR_TIMEOUT_S:
      RENALCAST_LINK_MINUTES:
      RENALCAST_MAX_BATCH:
      RENALCAST_MAX_BODY_MB:
      RENALCAST_MAX_LARGE_BODY_MB:
      RENALCAST_MAX_QUEUE:
      RENALCAST_MODELS:
      RENALCAST_MODEL_POLL_S:
      RENALCAST_PAGE_EMBEDDERS:
      RENALCAST_PUBLIC_URL:
      FORWARDED_ALLOW_IPS:
    ports:
      # Plain HTTP stays on this machine. Other machines come through a TLS proxy.
      - 127.0.0.1:8000:8000
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 70s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: renalcast
      POSTGRES_DB: renalcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - records:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, renalcast]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  records:
