// Takes a safeguard out of the test's own database, to show that the test notices.
import { expect } from 'vitest';
import type { Rig } from './rig.js';

const SAFEGUARDS: Record<string, [name: string, from: RegExp, to: string][]> = {
  fence: [
    ['is_current', /select exists/, 'select true or exists'],
    ['record_load', /then return false/, 'then return true'],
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
