import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import type { Checks, PartitionWrite, Query, Scope, Target, Unit } from 'tidemark';
import { Calendar } from '../../dist/src/core/time/calendar.js';
import { logTo } from '../../dist/src/core/define/context.js';
import { spoolRows } from '../../dist/src/sources/spool.js';
import { freshDatabase } from './database.js';

export interface WriteOptions {
  key?: string;
  unit?: Unit;
  zone?: string;
  scope?: Scope;
  checks?: Checks;
  allowEmpty?: boolean;
  engine?: Partial<PartitionWrite>;
}

const { DATE, TIMESTAMP, TIMESTAMPTZ } = pg.types.builtins;

/** Calls targets as the engine does, on a real database but with no Temporal, so that each case takes milliseconds. */
export async function openWriter() {
  const database = await freshDatabase();
  const scratch = await mkdtemp(join(tmpdir(), 'tidemark-writer-'));
  const types = new pg.TypeOverrides();
  for (const type of [DATE, TIMESTAMP, TIMESTAMPTZ]) types.setTypeParser(type, (text) => text);
  const client = new pg.Client({ connectionString: database.url, types }).on('error', () => {});
  await client.connect();
  await client.query(`set timezone = 'UTC'`);
  const query: Query = async (text, values) => (await client.query(text, values && [...values])).rows;
  const logged: string[] = [];

  async function write(target: Target, rows: unknown, options: WriteOptions = {}) {
    const {
      key = '2025-01-01',
      unit = 'day',
      zone = 'UTC',
      scope = {},
      checks = {},
      allowEmpty = false,
    } = options;
    const calendar = new Calendar(unit, zone, key);
    const common = {
      unit,
      scope,
      partition: calendar.partition(calendar.first),
      log: logTo((_, message) => logged.push(message)),
      signal: new AbortController().signal,
      directory: async () => scratch,
    };
    await target.prepare({ unit, scope, dryRun: false, query });
    const staged = await spoolRows(rows, { ...common, target, fetch });
    const afterwards: ((query: Query) => Promise<unknown>)[] = [];
    await query('begin');
    try {
      const written = await target.replace({
        ...common,
        rows: staged,
        checks,
        allowEmpty,
        previous: undefined,
        id: randomUUID(),
        transaction: {
          query,
          copy: (statement) => client.query(copyFrom(statement)),
          afterCommit: (work) => afterwards.push(work),
        },
        assertCurrent: async () => {},
        spend: async () => {},
        ...options.engine,
      });
      await query('commit');
      for (const work of afterwards) await work(query);
      return written;
    } catch (error) {
      await query('rollback').catch(() => {});
      throw error;
    }
  }

  return {
    database,
    scratch,
    logged,
    query,
    write,
    /** The message of the `PermanentError` that a write ends with. */
    async refusal(...args: Parameters<typeof write>) {
      const outcome = await write(...args).catch((error: Error) => error);
      if (outcome instanceof Error && outcome.name === 'PermanentError') return outcome.message;
      throw new Error(
        `Expected a PermanentError, got ${outcome instanceof Error ? outcome.stack : 'success'}`,
      );
    },
    prepare: (target: Target, unit: Unit = 'day', dryRun = false) =>
      target.prepare({ unit, scope: {}, dryRun, query }),
    inspect: (target: Target, { unit = 'day', zone = 'UTC', scope = {} }: WriteOptions = {}) =>
      target.inspect!({ unit, zone, scope, query }),
    async close() {
      await client.end();
      await database.drop();
      await rm(scratch, { recursive: true, force: true });
    },
  };
}

export type Writer = Awaited<ReturnType<typeof openWriter>>;
