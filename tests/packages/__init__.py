"""What `make package` builds, and what docker-compose.yml runs."""
