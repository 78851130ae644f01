#!/bin/sh
# Creates Temporal's two databases, or brings their schemas up to date. It is safe to run again.
set -eu

migrate() {
  for command in create 'setup-schema -v 0.0' "update-schema -d /etc/temporal/schema/postgresql/v12/$2/versioned"; do
    # shellcheck disable=SC2086 # A command is several words.
    temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u tidemark --db "$1" $command
  done
}

migrate temporal temporal
migrate temporal_visibility visibility
