// Takes a safeguard out of the test's own database, to show that the test notices.
import { expect } from 'vitest';
import type { Rig } from './rig.js';

const SAFEGUARDS: Record<string, [name: string, from: RegExp, to: string][]> = {
  fence: [
    ['is_current', /return exists/, 'return true or exists'],
    ['report_attempt', /then return false/, 'then return true'],
    [
      'record_load',
      /^begin$/m,
      `begin if not exists (select from _tidemark.attempts where run = p_run) then return '{"state": "done"}'; end if;`,
    ],
  ],
  'quota-lock': [['grant_requests', / for update;/, ';']],
};

export async function remove({ project }: Rig, safeguard: string) {
  expect(Object.keys(SAFEGUARDS), 'CHAOS_WITHOUT').toContain(safeguard);
  for (const [name, from, to] of SAFEGUARDS[safeguard]) {
    const [{ text }] = await project.query<{ text: string }>(
      'select pg_get_functiondef($1::regproc) as text',
      [`_tidemark.${name}`],
    );
    expect(text).toMatch(from);
    await project.query(text.replace(from, to));
  }
}
