import fc from 'fast-check';
import { daily, pipeline, table, type Backfill } from 'tidemark';
import { expect, test } from 'vitest';
import { startProject } from '../support/project.js';

const DAYS = ['2025-01-01', '2025-01-02', '2025-01-03'];

/** A partition holds the rows of one load, which its number names. */
type Contents = Map<string, number | undefined>;
interface Load {
  backfill: Backfill;
  number: number;
  isHeld: boolean;
  /** What each partition that it can still publish or undo had before it. */
  before: Contents;
}

const action = fc.oneof(
  fc.record({ kind: fc.constantFrom('load', 'hold'), keys: fc.subarray(DAYS, { minLength: 1 }) }),
  // The latest loads are the ones most likely to have something left to move.
  fc.record({ kind: fc.constant('move'), back: fc.nat(2) }),
);

test('loads, holds, publishes and undos agree with a simple model', async () => {
  let number = 0;
  const loader = pipeline('modelled', {
    partitions: daily({ since: DAYS[0] }),
    batch: 3,
    concurrency: 2,
  }).replace(
    table('modelled', { partitionColumn: 'day', columns: { load: 'integer' } }),
    ({ span }) => span.partitions.map(({ key }) => ({ day: key, load: number })),
    { keep: '1d' },
  );
  const { tidemark, query } = await startProject([loader]);
  const contents: Contents = new Map();
  const loads: Load[] = [];
  const moved = { published: 0, undone: 0, skipped: 0 };

  for (const next of fc.sample(action, { seed: 18, numRuns: 36 })) {
    if ('keys' in next) {
      number++;
      const isHeld = next.kind === 'hold';
      const backfill = await tidemark.trigger(loader, { keys: next.keys, hold: isHeld });
      await backfill.result();
      loads.push({
        backfill,
        number,
        isHeld,
        before: new Map(next.keys.map((key) => [key, contents.get(key)])),
      });
      if (!isHeld) for (const key of next.keys) contents.set(key, number);
    } else {
      const load = loads.filter(({ before }) => before.size > 0).at(-1 - next.back);
      if (!load) continue;
      const { backfill, isHeld, before } = load;
      const keys = [...before.keys()].filter(
        (key) => contents.get(key) === (isHeld ? before.get(key) : load.number),
      );
      expect((await (isHeld ? backfill.publish() : backfill.undo())).keys).toEqual(keys);
      moved[isHeld ? 'published' : 'undone'] += keys.length;
      moved.skipped += before.size - keys.length;
      for (const key of keys) contents.set(key, isHeld ? load.number : before.get(key));
      load.before = new Map([...before].filter(([key]) => keys.includes(key) === isHeld));
      load.isHeld = false;
    }

    const loaded = DAYS.filter((day) => contents.get(day) !== undefined);
    expect(await query('table modelled order by day')).toEqual(
      loaded.map((day) => ({ day, load: contents.get(day) })),
    );
    const { partitions } = await tidemark.status(loader, { to: DAYS[2] });
    expect(partitions.map(({ state }) => state)).toEqual(
      DAYS.map((day) => (loaded.includes(day) ? 'done' : 'missing')),
    );
    expect((await tidemark.verify(loader)).findings.filter(({ kind }) => kind !== 'gap')).toEqual([]);
  }
  expect(Math.min(...Object.values(moved))).toBeGreaterThan(0);
});
