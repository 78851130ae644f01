// CHAOS_FAULTS sets the count, and CHAOS_SEED repeats a series of faults and requests (but not its timing).
// With CHAOS_WITHOUT=fence or quota-lock, this test is meant to fail.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFailed, test } from 'vitest';
import { days } from '../support/pipelines.js';
import { FAULTS } from './faults.js';
import { remove } from './sabotage.js';
import { persist, setUpRig, type Rig } from './rig.js';
import { busiest, installTriggers, keepReading, meteredRequests, PARTITIONS } from './witnesses.js';
import { api, CONCURRENCY, PIPELINES } from './workload.config.js';

const kinds = Object.keys(FAULTS);
const count = Number(process.env.CHAOS_FAULTS || kinds.length);
const seed = Number(process.env.CHAOS_SEED || randomInt(2 ** 31));

const draw = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(fc.noBias(arbitrary), { seed, numRuns });
const say = (line: string) => process.stderr.write(`${line}\n`);

/** Faults overlap, but each waits for the last of its kind. A round has every kind once. */
async function doFaults(rig: Rig) {
  const order = draw(fc.shuffledSubarray(kinds, { minLength: kinds.length }), count).flat();
  const point = fc.constantFrom('page', 'write', 'transaction');
  const draws = draw(fc.record({ point, roll: fc.nat(99), gap: fc.nat(1500) }), count);
  const latest = new Map<string, Promise<unknown>>();
  // Faults slow the work down, so first it gets to press against its quota and the fence at full speed.
  await rig.source.received(5 * api.limit);
  await FAULTS['terminate a run as it writes'](rig, draws[0]);
  for (const [index, { gap, ...chosen }] of draws.entries()) {
    const kind = order[index];
    await Promise.all([latest.get(kind), sleep(gap)]);
    if (count > kinds.length) say(`${index + 1}/${count} ${kind}`);
    latest.set(kind, FAULTS[kind](rig, chosen));
  }
  await Promise.all(latest.values());
}

/** Keeps two overlapping backfills open on each pipeline, and now and then triggers a live run. */
async function keepBusy({ project }: Rig, signal: AbortSignal) {
  const requests = draw(fc.record({ first: fc.nat(4), reverse: fc.boolean(), roll: fc.nat(3) }), 100);
  for (let started = 0; !signal.aborted; await sleep(300)) {
    for (const name of PIPELINES) {
      const open = await persist(() =>
        project.query(
          `select from _tidemark.backfills where pipeline = $1 and cause = 'backfill' and ended_at is null`,
          [name],
        ),
      );
      if (open.length >= 2) continue;
      const { first, reverse, roll } = requests[started++ % requests.length];
      const request = { ...days(5, first + 1), reverse, rerun: true, id: `backfill-${started}` };
      await persist(() => project.backfill(name, request));
      if (roll === 0) await persist(() => project.tidemark.trigger(name, { id: `trigger-${started}` }));
    }
  }
}

test(
  'the guarantees hold under a seeded series of faults',
  { timeout: 300_000 + count * 10_000 },
  async () => {
    say(`Seed ${seed}, ${count} faults`);
    onTestFailed(() => void say(`To repeat: CHAOS_SEED=${seed} CHAOS_FAULTS=${count} npm run chaos`));
    const rig = await setUpRig();
    const { id, query, tidemark, temporal } = rig.project;
    await installTriggers(rig);
    if (process.env.CHAOS_WITHOUT) await remove(rig, process.env.CHAOS_WITHOUT);

    const [feeding, reading] = [new AbortController(), new AbortController()];
    const reader = keepReading(rig, reading.signal);
    await Promise.all([keepBusy(rig, feeding.signal), doFaults(rig).finally(() => feeding.abort())]);
    const open = 'select id, backfill, key, state, why from _tidemark.runs where ended_at is null';
    await expect.poll(() => query(open), { timeout: 150_000, interval: 500 }).toEqual([]);
    await rig.project.idle();
    reading.abort();

    const runs = await query(`select $1 || '-' || id as run, state, result, error from _tidemark.runs`, [id]);
    const unfinished = runs.filter(({ run, state }) => state !== 'done' && !rig.terminatedRuns.has(run));
    expect.soft(unfinished, 'every planned run is done, unless it was terminated').toEqual([]);

    const writes = await query('select run from writes');
    const loads = runs.filter(({ state, result }) => state === 'done' && result !== 'shared');
    const [writers, recorded] = [writes, loads].map((rows) => rows.map(({ run }) => run).sort());
    expect.soft(writers, 'the runs on record wrote once each, and no others did').toEqual(recorded);
    const overwritten = await query(
      `select older.* from writes older join writes newer using (pipeline, day)
     where older.edition < newer.edition and older.number > newer.number`,
    );
    expect.soft(overwritten, 'an older read never overwrote a newer one').toEqual([]);

    const strays = await query(
      `select pipeline, key from (${PARTITIONS}) p
       full join _tidemark.ledger l using (pipeline, key)
       full join (select * from _tidemark.runs where state = 'done') r using (pipeline, key)
     group by pipeline, key
     having bool_or(whole and r.backfill = l.backfill and p.run = $1 || '-' || r.id) is not true`,
      [id],
    );
    expect.soft(strays, 'each partition holds the rows of the one run that the ledger names').toEqual([]);
    for (const name of PIPELINES) {
      const { findings } = await tidemark.verify(name);
      const differences = findings.filter(({ kind }) => kind !== 'gap');
      expect.soft(differences, 'the ledger agrees with the table').toEqual([]);
    }
    const { reads, wrongs } = await reader;
    expect.soft(wrongs, 'a reader saw only whole partitions').toEqual([]);

    const requests = meteredRequests(rig);
    const bulk = requests.filter(({ query }) => query.key.startsWith('2025-01'));
    expect.soft(busiest(requests, api.per), 'requests in a window').toBeLessThanOrEqual(api.limit);
    expect.soft(busiest(bulk, api.per), 'by backfills').toBeLessThanOrEqual(api.limit - api.reserve);
    // The margin would hide from the source a grant that is only a little early.
    const grants = await query<{ at: number }>(
      'select extract(epoch from at)::float8 * 1000 as at from granted where not live order by 1',
    );
    expect(grants.length).toBeGreaterThanOrEqual(bulk.length);
    expect
      .soft(busiest(grants, api.per + api.margin - 1), 'grants')
      .toBeLessThanOrEqual(api.limit - api.reserve);
    for (const name of PIPELINES) {
      const atOnce = busiest(requests.filter(({ query }) => query.name === name));
      expect.soft(atOnce, `runs of ${name} at once`).toBeLessThanOrEqual(CONCURRENCY);
    }

    const leftovers = await query(
      `select id from _tidemark.runs where token is not null or lease_until is not null or results <> '{}'
     union select run from _tidemark.answers`,
    );
    expect.soft(leftovers, 'no turn, slot, result or kept page is left').toEqual([]);
    const exits = [...rig.healthy].filter(({ exitCode, signalCode }) => (exitCode ?? signalCode) !== null);
    expect.soft(exits.length, 'workers that exited unasked').toBe(0);
    await expect
      .poll(() => temporal.workflow.count(`ExecutionStatus = 'Running'`))
      .toMatchObject({ count: 0 });

    say(
      `${runs.length} runs, ${writes.length} writes, ${reads} reads, ${requests.length} requests; ` +
        `at most ${busiest(bulk, api.per)} by backfills in a window that allows ${api.limit - api.reserve}`,
    );
  },
);
