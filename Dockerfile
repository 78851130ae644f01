FROM node:24.24.0-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# The optional peers, such as BigQuery's client, become required ones, so that pruning keeps them.
RUN npm run build && npm pkg delete devDependencies peerDependenciesMeta && npm prune --ignore-scripts

FROM node:24.24.0-bookworm-slim
# Temporal's native client takes its trusted roots from the system.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples examples
ENV NODE_ENV=production TIDEMARK_CONFIG=examples/tidemark.config.ts
USER node
ENTRYPOINT ["node", "dist/src/cli/bin.js"]
CMD ["worker"]
