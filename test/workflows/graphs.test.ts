// Random graphs of windows, chains and spans, with random restatements and reloads.
import fc from 'fast-check';
import { daily, pipeline } from 'tidemark';
import { expect, test } from 'vitest';
import { amountsTable, days } from '../support/pipelines.js';
import { startProject } from '../support/project.js';

const DAYS = 6;
const partitions = daily({ since: '2025-01-01' });

const node = fc.record({
  reads: fc.array(fc.record({ upstream: fc.nat(), back: fc.nat(2) }), { minLength: 1, maxLength: 2 }),
  afterPrevious: fc.boolean(),
  batch: fc.integer({ min: 1, max: DAYS }),
});
const action = fc.record({
  kind: fc.constantFrom('restate', 'restate downstream', 'reload', 'reload stale', 'invalidate'),
  node: fc.nat(),
  day: fc.nat(DAYS - 1),
  value: fc.nat(3),
  waits: fc.boolean(),
});
const scenario = fc.record({
  nodes: fc.array(node, { minLength: 2, maxLength: 3 }),
  actions: fc.array(action, { minLength: 7, maxLength: 7 }),
});

/** Node 0 is the source. Each later one adds up its windows and, in a chain, its own previous day. */
function graphOf(nodes, source: number[]) {
  const specs = nodes.map((spec, index) => ({
    ...spec,
    reads: [...new Map(spec.reads.map(({ upstream, back }) => [upstream % (index + 1), back]))],
  }));
  const compute = (index: number, day: number, tables: number[][]) => {
    if (index === 0) return source[day];
    const { reads, afterPrevious } = specs[index - 1];
    const windows = reads.flatMap(([upstream, back]) =>
      tables[upstream].slice(Math.max(day - back, 0), day + 1),
    );
    return (
      windows.reduce((sum, value) => sum + value, 0) + (afterPrevious && day > 0 ? tables[index][day - 1] : 0)
    );
  };
  const readTables = async (query) => {
    const selects = pipelines.map(({ name }) => `array(select amount from ${name} order by day) as ${name}`);
    return Object.values((await query(`select ${selects.join(', ')}`))[0]) as number[][];
  };

  const pipelines = [];
  for (const [index, spec] of [{ batch: DAYS, reads: [] }, ...specs].entries()) {
    const after = spec.reads.map(([upstream, back]) => ({ pipeline: pipelines[upstream], back }));
    const options = {
      partitions,
      after,
      batch: spec.batch,
      afterPrevious: spec.afterPrevious,
      concurrency: 3,
    };
    pipelines.push(
      pipeline(`node${index}`, options).replace(amountsTable(`node${index}`), async ({ span, query }) => {
        const tables = await readTables(query);
        return span.partitions.map(({ key, start }) => ({
          day: key,
          amount: (tables[index][start.day - 1] = compute(index, start.day - 1, tables)),
        }));
      }),
    );
  }
  return { pipelines, compute, readTables };
}

test.for(fc.sample(scenario, { seed: 15, numRuns: 3 }).map((one, index) => ({ ...one, index })))(
  'graph $index: what says done is right, and when all does, the tables equal a computation from scratch',
  async ({ nodes, actions }) => {
    const source = Array(DAYS).fill(1);
    const { pipelines, compute, readTables } = graphOf(nodes, source);
    const project = await startProject(pipelines);
    const { tidemark } = project;
    const range = days(DAYS);
    const expectDoneToBeRight = async () => {
      await project.idle();
      const tables = await readTables(project.query);
      for (const [index, subject] of pipelines.entries()) {
        for (const [day, state] of Object.values(await project.states(subject, range)).entries()) {
          if (state === 'done')
            expect(tables[index][day], `node ${index}, day ${day}`).toBe(compute(index, day, tables));
        }
      }
    };
    await (await project.backfill(pipelines[0], { ...range, downstream: true })).result();

    for (const { kind, node, day, value, waits } of actions) {
      const [subject, keys] = [pipelines[node % pipelines.length], [`2025-01-0${day + 1}`]];
      if (kind.startsWith('restate')) {
        source[day] = value;
        await tidemark.trigger(pipelines[0], { keys, downstream: kind !== 'restate' });
      }
      if (kind === 'reload') await tidemark.trigger(subject, { keys });
      if (kind === 'reload stale') await project.backfill(subject, { ...range, stale: true });
      if (kind === 'invalidate') await tidemark.invalidate(subject, { keys });
      if (waits) await expectDoneToBeRight();
    }
    await expectDoneToBeRight();

    const expected: number[][] = [];
    for (const [index, subject] of pipelines.entries()) {
      await (await project.backfill(subject, { ...range, stale: true })).result();
      expect((await tidemark.status(subject, range)).counts.done).toBe(DAYS);
      expected.push([]);
      for (let day = 0; day < DAYS; day++) expected[index].push(compute(index, day, expected));
    }
    expect(await readTables(project.query)).toEqual(expected);
  },
);
