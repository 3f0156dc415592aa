# PostgreSQL, the server and a worker. The profile "demo" adds two gateways. See docs/installing.md.

x-palisade: &palisade
  build:
    context: .
    dockerfile: packaging/docker/server.Dockerfile
  environment:
    PALISADE_DATABASE_URL: postgresql://palisade@database/palisade
    PGPASSWORD: &password ${PALISADE_DATABASE_PASSWORD:?set PALISADE_DATABASE_PASSWORD in .env}
  volumes:
    - store-key:/var/lib/palisade
  networks: [backend, management]
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped

x-gateway: &gateway
  profiles: [demo]
  build:
    context: .
    dockerfile: packaging/docker/gateway.Dockerfile
  cap_add: [BPF, NET_ADMIN, SYS_PTRACE]
  sysctls:
    net.ipv4.ip_forward: 1
  healthcheck:
    test: [CMD, swanctl, --stats]
    interval: 10s

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: palisade
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    networks: [backend]
    healthcheck:
      # By TCP, since the image's first start runs a server that has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=palisade]
      interval: 5s
    restart: unless-stopped

  server:
    <<: *palisade
    command: [serve, --listen, "0.0.0.0:8161"]
    ports: ["127.0.0.1:8161:8161"]
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8161/health")
      interval: 10s
      start_period: 30s

  worker:
    <<: *palisade
    command: [worker]
    depends_on:
      server: {condition: service_healthy} # which has made the store's key by then
    healthcheck:
      test: [CMD, palisade, gateway, list]
      interval: 60s

  paris:
    <<: *gateway
    hostname: paris
    volumes:
      - paris-policy:/var/lib/palisade-agent
      - paris-snmp:/var/lib/snmp
    networks:
      management: {}
      wan: {ipv4_address: 192.0.2.1}
      paris: {ipv4_address: 10.1.0.1}

  oslo:
    <<: *gateway
    hostname: oslo
    volumes:
      - oslo-policy:/var/lib/palisade-agent
      - oslo-snmp:/var/lib/snmp
    networks:
      management: {}
      wan: {ipv4_address: 192.0.2.2}
      oslo: {ipv4_address: 10.2.0.1}

networks:
  backend: {internal: true}
  management: {}
  wan:
    internal: true
    ipam: {config: [{subnet: 192.0.2.0/24, gateway: 192.0.2.254}]}
  paris:
    internal: true
    ipam: {config: [{subnet: 10.1.0.0/24, gateway: 10.1.0.254}]}
  oslo:
    internal: true
    ipam: {config: [{subnet: 10.2.0.0/24, gateway: 10.2.0.254}]}

volumes:
  database:
  store-key:
  paris-policy:
  paris-snmp:
  oslo-policy:
  oslo-snmp:
