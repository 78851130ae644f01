import type { Writable } from 'node:stream';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import type { Query } from '../core/define/context.js';
import { describeError, InputError, UnreachableError } from '../core/errors.js';
import { Connection } from './connection/connection.js';
import { pinSettings } from './connection/settings.js';
import { engineTypes, plainTypes } from './connection/value-types.js';

/** Where the engine's statements run. Its queries give bigints as numbers and instants as epoch milliseconds. */
export interface Db {
  query: Query;
  transaction<T>(work: (session: Session) => Promise<T>, options?: TransactionOptions): Promise<T>;
}

/** One connection. A transaction inside its transaction is just part of it. */
export interface Session extends Db {
  /** For users' and targets' SQL: dates, timestamps, bigints and numerics stay strings. */
  plainQuery: Query;
  copy: (statement: string) => Writable;
  /** Runs several statements that take no values. */
  script(text: string): Promise<void>;
}

export interface TransactionOptions {
  readOnly?: boolean;
  repeatableRead?: boolean;
  rollBack?: boolean;
  /** Ends the session, even in the middle of a statement. */
  signal?: AbortSignal;
}

const statementNames = new Map<string, string>();

function prepared(text: string): string {
  if (!statementNames.has(text)) statementNames.set(text, `tidemark_${statementNames.size}`);
  return statementNames.get(text)!;
}

export class Database implements Db {
  readonly #pool: pg.Pool;
  readonly #closing = new AbortController();
  #isPoolerChecked = false;

  constructor(
    private readonly url: string,
    connections: number,
  ) {
    this.#pool = new pg.Pool({
      Client: Connection,
      // eslint-disable-next-line @typescript-eslint/no-misused-promises -- The pool awaits it, whatever its type says.
      onConnect: (connection) => this.#setUp(connection as Connection),
      connectionString: url,
      max: connections,
      keepAlive: true,
      // By default the system takes two hours to notice a server that has vanished.
      keepAliveInitialDelayMillis: 10_000,
      fallback_application_name: 'tidemark',
    });
    this.#pool.on('error', () => {});
  }

  query: Query = (text, values) => this.session((session) => session.query(text, values));

  transaction<T>(work: (session: Session) => Promise<T>, options: TransactionOptions = {}): Promise<T> {
    return this.session(async (session) => {
      const isolation = options.repeatableRead ? 'repeatable read' : 'read committed';
      await session.script(`begin isolation level ${isolation}${options.readOnly ? ' read only' : ''}`);
      const result = await work(session);
      // COMMIT after a swallowed error rolls back without a word, so a statement that would fail goes first.
      await session.script(options.rollBack ? 'rollback' : 'select; commit');
      return result;
    }, options.signal);
  }

  /** Lends one connection. Losing it is an `UnreachableError`, whatever `work` made of that. */
  async session<T>(work: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const client = await this.#connect();
    let isBroken = false;
    let isLent = true;
    // Code that outlives its session would otherwise write after the rollback, outside any transaction.
    const borrow = (): pg.PoolClient => {
      if (!isLent) throw new Error('The database session has ended');
      return client;
    };
    let terminating: Promise<void> | undefined;
    const terminate = (): void => {
      isBroken = true;
      terminating = client.terminate();
    };
    signal?.addEventListener('abort', terminate);
    try {
      signal?.throwIfAborted();
      return await work(sessionOn(borrow)).finally(() => (isLent = false));
    } catch (error) {
      await client.query('rollback').catch(() => (isBroken = true));
      signal?.throwIfAborted();
      if (isBroken) this.#unreachable(error);
      throw error;
    } finally {
      signal?.removeEventListener('abort', terminate);
      await terminating;
      client.release(isBroken);
    }
  }

  /** For work that nobody waits for, and that `close` should therefore end. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  close(): Promise<void> {
    this.#closing.abort(new Error('The database is closing'));
    return this.#pool.end();
  }

  async #connect(): Promise<Connection & pg.PoolClient> {
    try {
      return (await this.#pool.connect()) as Connection & pg.PoolClient;
    } catch (error) {
      if (error instanceof InputError) throw error;
      this.#unreachable(error);
    }
  }

  async #setUp(connection: Connection): Promise<void> {
    await connection.identify();
    // Before the settings, which would otherwise stay on a session that other programs use.
    if (connection.isPooled && !this.#isPoolerChecked) await connection.requireOwnSession();
    this.#isPoolerChecked = true;
    await pinSettings(connection);
  }

  #unreachable(error: unknown): never {
    const { host, port } = new pg.Client({ connectionString: this.url });
    throw new UnreachableError(
      `Cannot reach PostgreSQL at ${host}:${port} (${describeError(error)}). ` +
        `Start it, run 'tidemark dev', or correct DATABASE_URL.`,
    );
  }
}

function sessionOn(client: () => pg.PoolClient): Session {
  const run = async <Row>(config: pg.QueryConfig, values: readonly unknown[] = []): Promise<Row[]> =>
    (await client().query({ ...config, values: [...values] })).rows as Row[];
  const session: Session = {
    query: (text, values) => run({ text, name: prepared(text), types: engineTypes }, values),
    // The extended protocol takes one statement, so a text can't end the transaction and carry on.
    plainQuery: (text, values) =>
      run({ text, types: plainTypes, queryMode: 'extended' } as pg.QueryConfig, values),
    copy: (statement) => client().query(copyFrom(statement)),
    script: async (text) => void (await client().query(text)),
    transaction: (work) => work(session),
  };
  return session;
}

/** The database's clock, which every worker and client goes by. */
export async function now(db: Db): Promise<number> {
  const [row] = await db.query<{ now: number }>('select clock_timestamp() as now');
  return row!.now;
}

/** Holds a named lock until the transaction ends, or until its client has been silent for too long. */
export async function lock(session: Session, name: string, silence = '20s'): Promise<void> {
  await session.query(
    `select pg_advisory_xact_lock(hashtextextended('tidemark.' || $1, 0)),
       set_config('idle_in_transaction_session_timeout', $2, true)`,
    [name, silence],
  );
}
