// Turns a live project into files that say nothing of the machine that they were recorded on.
import { execFileSync } from 'node:child_process';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import type { WorkflowHandle } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { expect } from 'vitest';
import type { TestDatabase } from '../support/database.js';

/** After every partition in the scenario, and before any day that the tests may run on. */
const RECORDED_ON = '2025-03-01';

function requireAnonymous(text: string) {
  for (const name of [hostname(), userInfo().username]) expect(text).not.toMatch(new RegExp(`\\b${name}\\b`));
  for (const trace of [process.cwd(), `${process.pid}@`]) expect(text).not.toContain(trace);
}

export async function captureHistory(workflow: WorkflowHandle) {
  const json = historyToJSON(await workflow.fetchHistory()).replaceAll(
    `${process.pid}@${hostname()}`,
    'worker',
  );
  const history = JSON.parse(json, (key, value) => {
    if (key === 'data' && typeof value === 'string')
      requireAnonymous(Buffer.from(value, 'base64').toString());
    // A wake signal's input is only ever padding.
    if (key === 'workflowExecutionSignaledEventAttributes') delete value.input;
    return key === 'stackTrace' ? undefined : value;
  });
  const text = JSON.stringify(history);
  requireAnonymous(text);
  return text;
}

/** Moves the record into the past, so that its waits are over whenever it is restored. */
export async function backdate({ query }: TestDatabase) {
  const columns = await query<{ table_name: string; column_name: string }>(
    `select table_name, column_name
     from information_schema.columns join information_schema.tables using (table_schema, table_name)
     where table_schema = '_tidemark' and table_type = 'BASE TABLE' and udt_name = 'timestamptz'`,
  );
  const days = Math.floor((Date.now() - Date.parse(RECORDED_ON)) / 86_400_000);
  for (const { table_name: table, column_name: column } of columns) {
    await query(
      `update _tidemark.${table} set "${column}" = "${column}" - $1::interval where "${column}" > $2`,
      [`${days * 24} hours`, RECORDED_ON],
    );
  }
}

/** Plain SQL that any client can run on PostgreSQL 14 and later. */
export async function captureDump({ url, query }: TestDatabase) {
  const [{ setting }] = await query<{ setting: string }>(
    `select setting from pg_config where name = 'BINDIR'`,
  );
  const options = ['--rows-per-insert=100', '--no-owner', '--no-privileges', '--no-comments'];
  const text = execFileSync(join(setting, 'pg_dump'), [...options, url], { encoding: 'utf8' })
    .replace(/^(--|\\(un)?restrict|SET transaction_timeout).*\n/gm, '')
    .replace(/\n{3,}/g, '\n\n');
  requireAnonymous(text);
  return `${text.trim()}\n`;
}
