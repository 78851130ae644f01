import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Shares } from '../../../activities/isolation/shares.js';
import { gate } from '../../support/project.js';

test('an owner who is stuck leaves places for others, and a waiter may leave', async () => {
  const shares = new Shares(4);
  const stuck = gate();
  const leave = new AbortController();
  let inside = 0;
  const hold = (signal?: AbortSignal) => shares.hold('stuck', () => (inside++, stuck.opened), signal);
  const holds = [hold(), hold(), hold(), hold()];
  const leaver = hold(leave.signal);
  await turn();
  expect(inside).toBe(3);
  expect(await shares.hold('other', async () => 'in')).toBe('in');

  leave.abort(new Error('Left'));
  await expect(leaver).rejects.toThrow('Left');
  stuck.open();
  await Promise.all(holds);
  expect(inside).toBe(4);
});
