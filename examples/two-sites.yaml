# Two sites. Paris reaches Oslo's databases through a tunnel, and the web in clear.
version: 1
gateways:                  # names given to `palisade gateway add`; address is the tunnel endpoint
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24], tags: [site]}
  oslo:  {address: 192.0.2.2, networks: [10.2.0.0/24], tags: [site]}
networks:
  databases: [10.2.0.10, 10.2.0.32-10.2.0.40]
services:
  postgres: [tcp/5432]
protections:
  strong: {auth: psk, ike: aes256gcm16-prfsha384-ecp384, esp: aes256gcm16}
policies:
  sites:
    gateways: [tag:site]   # names or tags
    rules:                 # first match wins; what no rule matches is dropped
      - {name: no-telnet, service: tcp/23, action: drop, log: true}
      - {name: db, from: paris, to: databases, service: postgres, action: protect, with: strong}
      - {name: web, from: 10.1.0.0/24, service: [tcp/80, tcp/8000-8080], action: accept}
tests:
  - {from: 10.1.0.5, to: 10.2.0.10, service: tcp/5432, expect: protect}
  - {from: 10.1.0.5, to: 10.2.0.10, service: tcp/80, expect: accept}
  - {from: 10.1.0.5, to: 10.2.0.10, service: tcp/23, expect: drop}
  - {from: 10.2.0.10, to: 10.1.0.5, service: tcp/80, expect: drop}
