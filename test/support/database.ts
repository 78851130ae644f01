import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { inject } from 'vitest';
import type { ServerEnv } from './global-setup.js';

export interface TestDatabase {
  url: string;
  /** Settings that point Tidemark at this database and at the shared Temporal. */
  env: ServerEnv & Record<string, string>;
  query<Row = Record<string, unknown>>(text: string, values?: unknown[]): Promise<Row[]>;
  drop(): Promise<void>;
}

const { DATE, TIMESTAMP } = pg.types.builtins;

// As local Dates, these would depend on the host's zone.
const types = new pg.TypeOverrides();
for (const type of [DATE, TIMESTAMP]) types.setTypeParser(type, (text) => text);

async function connectTo(url: string) {
  const client = new pg.Client({ connectionString: url, types }).on('error', () => {});
  await client.connect();
  return client;
}

/** Runs on a connection of its own, so that a test may end sessions or restart the server. */
export async function queryAt<Row = Record<string, unknown>>(url: string, text: string, values?: unknown[]) {
  const client = await connectTo(url);
  const { rows } = await client.query(text, values).finally(() => client.end());
  return rows as Row[];
}

/** Like `queryAt`, but a connection that is still alive is wiped and used again, since a new one costs 20 ms. */
function reusing(url: string) {
  const spare: pg.Client[] = [];
  async function take(): Promise<pg.Client> {
    const client = spare.pop();
    if (!client) return connectTo(url);
    return client.query('discard all').then(
      () => client,
      () => client.end().then(take),
    );
  }
  return {
    async query<Row>(text: string, values?: unknown[]) {
      const client = await take();
      const { rows } = await client.query(text, values).catch(async (error) => {
        await client.end();
        throw error;
      });
      spare.push(client);
      return rows as Row[];
    },
    end: () => Promise.all(spare.splice(0).map((client) => client.end())),
  };
}

/** An empty database, by default on the run's PostgreSQL. */
export async function freshDatabase(servers = inject('servers')): Promise<TestDatabase> {
  const name = `tidemark_test_${randomBytes(6).toString('hex')}`;
  await queryAt(servers.DATABASE_URL, `create database ${name}`);
  const url = Object.assign(new URL(servers.DATABASE_URL), { pathname: name }).href;
  const { query, end } = reusing(url);
  return {
    url,
    env: { ...servers, DATABASE_URL: url },
    query,
    async drop() {
      await end();
      await queryAt(servers.DATABASE_URL, `drop database if exists ${name} with (force)`);
    },
  };
}
