import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePort, startChild, startPostgres, startTemporal } from '../../dist/src/local/index.js';
import { findProgram } from '../../dist/src/local/programs.js';
import { freshDatabase, queryAt } from '../support/database.js';

/** Only its owner can enter it, as with root's home. */
async function privateFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'tidemark-local-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return join(folder, 'a project', '.tidemark');
}

async function busyPort() {
  const stranger = createServer().listen(0, '127.0.0.1');
  await once(stranger, 'listening');
  onTestFinished(() => void stranger.close());
  return stranger.address().port;
}

async function postgresFor(options) {
  const postgres = await startPostgres(options);
  onTestFinished(async () => {
    await postgres.stop();
    await rm(postgres.cluster, { recursive: true, force: true });
  });
  return postgres;
}

test('PostgreSQL avoids a busy port, wants its password, and keeps its data through a crash', async () => {
  const port = await busyPort();
  const postgres = await postgresFor({ directory: await privateFolder(), port });
  expect(postgres.port).not.toBe(port);
  const guessed = Object.assign(new URL(postgres.url), { password: 'guess' }).href;
  await expect(queryAt(guessed, 'select 1')).rejects.toThrow('password authentication failed');

  await queryAt(postgres.url, 'create table kept as select 1 as n');
  await postgres.kill();
  await expect(queryAt(postgres.url, 'select 1')).rejects.toThrow();
  await postgres.start();
  expect(await queryAt(postgres.url, 'table kept')).toEqual([{ n: 1 }]);
});

test('PostgreSQL stops when its owner is killed, and starts past a lock left by a power cut', async () => {
  const directory = await privateFolder();
  const script = `
    import { startPostgres } from './dist/src/local/postgres.js';
    console.log(JSON.stringify(await startPostgres({ directory: process.argv[1] })));`;
  const owner = startChild(process.execPath, ['--input-type=module', '-e', script, directory]);
  const first = JSON.parse((await once(owner.process.stdout, 'data'))[0]);
  const lock = join(first.cluster, 'data/postmaster.pid');
  const lockText = await readFile(lock, 'utf8');
  await queryAt(first.url, 'create table kept as select 1 as n');

  await owner.kill();
  await expect.poll(() => existsSync(lock)).toBe(false);
  expect(await freePort(first.port)).toBe(first.port);

  await writeFile(lock, lockText.replace(/^\d+/, String(process.ppid)));
  const second = await postgresFor({ directory });
  expect(await queryAt(second.url, 'table kept')).toEqual([{ n: 1 }]);
});

test('Temporal avoids busy ports, serves its UI, and keeps its state through a crash', async () => {
  const port = await busyPort();
  const temporal = await startTemporal({ directory: await privateFolder(), port, uiPort: port });
  onTestFinished(() => temporal.stop());
  await temporal.kill();
  await temporal.start();

  const connection = await Connection.connect({ address: temporal.address });
  onTestFinished(() => connection.close());
  const { config } = await connection.workflowService.describeNamespace({ namespace: 'default' });
  expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(30 * 24 * 3600);
  expect((await fetch(temporal.ui)).status).toBe(200);
});

test('with no program and no installer, the error says how to get one', async () => {
  vi.stubEnv('PATH', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  const program = { name: 'absent', title: 'Absent', condaPackage: 'absent', advice: ['macOS: brew it'] };
  await expect(findProgram(program)).rejects.toThrow(
    /^Absent was not found\. To get it:\n {2}macOS: brew it/,
  );
});

test('each test database is its own', async () => {
  const [one, other] = await Promise.all([freshDatabase(), freshDatabase()]);
  await one.query(`create table days as select date '2025-01-01' as day`);
  expect(await one.query('table days')).toEqual([{ day: '2025-01-01' }]);
  await expect(other.query('table days')).rejects.toThrow('does not exist');
  await Promise.all([one.drop(), other.drop()]);
});
