import { daily, InputError, PermanentError, pipeline, table } from 'tidemark';
import { describe, expect, inject, test } from 'vitest';
import { z } from 'zod';
import { daysAgo, gate, startProject } from '../support/project.js';
import { amounts, amountsTable, days } from '../support/pipelines.js';

describe('a backfill', () => {
  test('loads each partition once, skips what is done, and reports what a rerun changed', async () => {
    const seen: string[] = [];
    let bonus = 0;
    const loader = amounts(
      ({ partition }) => (seen.push(partition.key), partition.key === '2025-01-03' ? bonus : 1),
      {
        concurrency: 4,
      },
    );
    const project = await startProject([loader]);

    const first = await (await project.backfill(loader, { ...days(12), reason: 'load history' })).result();
    expect(first).toMatchObject({ state: 'done', total: 12, done: 12, failed: [], reloaded: 0 });
    expect(new Set(seen).size).toBe(12);

    const again = await (await project.backfill(loader, days(12))).result();
    expect(again).toMatchObject({ state: 'done', total: 0, skipped: [{ why: 'done', count: 12 }] });
    expect(seen).toHaveLength(12);

    bonus = 5;
    const rerun = await (await project.backfill(loader, { ...days(12), rerun: true })).result();
    expect(rerun).toMatchObject({ reloaded: 12, changed: 1 });
    expect(await project.query('select count(*)::int, sum(amount)::int from amounts')).toEqual([
      { count: 12, sum: 16 },
    ]);
    expect((await project.tidemark.history(loader, { key: '2025-01-03' })).runs).toMatchObject([
      { result: 'changed', rows: 1 },
      { result: 'loaded', actor: 'tester', reason: 'load history', backfill: first.id },
    ]);
  });

  test('goes on past a failed partition, and retry loads only that one', async () => {
    const seen: string[] = [];
    let isBroken = true;
    const loader = amounts(
      ({ partition: { key } }) => {
        seen.push(key);
        if (isBroken && key === '2025-01-02') throw new PermanentError('401');
        return 1;
      },
      { retry: { retries: 3, delay: '1h' } },
    );
    const project = await startProject([loader]);
    const backfill = await project.backfill(loader, { ...days(3), reverse: true });

    expect(await backfill.result()).toMatchObject({
      state: 'failed',
      done: 2,
      failed: [{ key: '2025-01-02', error: 'pull: 401' }],
    });
    expect(seen).toEqual(['2025-01-03', '2025-01-02', '2025-01-01']);
    expect((await project.tidemark.plan(loader, { failed: true })).run).toMatchObject([
      { key: '2025-01-02' },
    ]);

    isBroken = false;
    await backfill.retry({ reason: 'new key' });
    const retried = await backfill.result();
    expect(retried).toMatchObject({ state: 'done', total: 3, done: 3, failed: [] });
    expect(retried.events.map(({ action, reason }) => [action, reason])).toEqual([
      ['start', null],
      ['retry', 'new key'],
    ]);
    expect(seen.slice(3)).toEqual(['2025-01-02']);
    expect((await project.tidemark.plan(loader, { failed: true })).run).toEqual([]);
  });

  test('pauses itself after failures in a row, so that a bad key cannot burn the budget', async () => {
    let calls = 0;
    const loader = amounts(() => (++calls <= 5 ? Promise.reject(new PermanentError('bad key')) : 1));
    const project = await startProject([loader]);
    const backfill = await project.backfill(loader, days(8));

    expect(await backfill.result()).toMatchObject({
      state: 'paused',
      pausedItself: expect.stringContaining('bad key'),
    });
    await expect.poll(async () => (await backfill.show()).active).toMatchObject([{ why: 'paused' }]);
    expect(calls).toBe(5);

    await backfill.retry();
    expect(await backfill.result()).toMatchObject({ state: 'done', done: 8 });
  });

  test('on cancel lets running partitions end, keeps what is done and starts no more', async () => {
    const hold = gate();
    let started = 0;
    const loader = amounts(async () => (++started > 10 && (await hold.opened), 1), { concurrency: 2 });
    const project = await startProject([loader]);
    const backfill = await project.backfill(loader, days(100));
    await expect.poll(() => started).toBe(12);

    expect(await backfill.cancel()).toMatchObject({
      state: 'running',
      cancelling: true,
      done: 10,
      cancelled: 88,
    });
    hold.open();
    expect(await backfill.result()).toMatchObject({ state: 'cancelled', done: 12, cancelled: 88 });
    await project.idle();
    expect(started).toBe(12);
    await expect(backfill.resume()).rejects.toThrow(/it is cancelled/);
  });

  test('pauses and resumes, and a cancel reaches a run that waits for its retry', async () => {
    const hold = gate();
    const seen: string[] = [];
    const loader = amounts(
      async ({ partition: { key } }) => {
        seen.push(key);
        await hold.opened;
        if (key === '2025-01-03') throw new Error('flaky');
        return 1;
      },
      { retry: { retries: 1, delay: '1h' } },
    );
    const project = await startProject([loader]);
    const backfill = await project.backfill(loader, days(4));
    await expect.poll(() => seen).toHaveLength(1);
    await backfill.pause();
    hold.open();
    await expect
      .poll(() => backfill.show())
      .toMatchObject({ state: 'paused', done: 1, active: [{ why: 'paused' }] });
    expect(seen).toHaveLength(1);

    await backfill.resume();
    await expect
      .poll(() => backfill.show())
      .toMatchObject({ state: 'waiting', waiting: { why: expect.stringContaining('retry 1 of 1') } });
    expect(await backfill.cancel()).toMatchObject({ state: 'cancelled', done: 2, cancelled: 2 });
    await project.idle();
    expect(await backfill.show()).toMatchObject({ endedAt: expect.any(String), done: 2, cancelled: 2 });
  });

  test('goes on when a restore takes a run that waits back to before its first claim', async () => {
    const loader = amounts(() => 1);
    const project = await startProject([loader], { workers: 0 });
    const backfill = await project.backfill(loader, days(1));
    await backfill.pause();
    await project.startWorker();
    await expect.poll(() => project.query('select from _tidemark.waits')).toHaveLength(1);
    await project.query(
      `delete from _tidemark.waits; delete from _tidemark.attempts;
       update _tidemark.runs set state = 'pending'; update _tidemark.backfills set state = 'active'`,
    );
    expect(await backfill.result()).toMatchObject({ state: 'done', done: 1 });
  });

  test('starts later with `at`, and once for one id', async () => {
    const startedAt: number[] = [];
    const loader = amounts(() => (startedAt.push(Date.now()), 1));
    const project = await startProject([loader]);
    const plan = await project.tidemark.plan(loader, days(1));
    const at = new Date(Date.now() + 3000);

    const [first] = await Promise.all([1, 2].map(() => project.tidemark.start(plan, { id: 'history', at })));
    expect(await first.show()).toMatchObject({ id: 'history', state: 'scheduled', total: 1 });
    await first.result();
    await project.tidemark.start(plan, { id: 'history' });
    expect(await project.tidemark.backfills()).toMatchObject({
      backfills: [{ id: 'history', state: 'done' }],
      workers: 1,
    });
    expect(startedAt).toHaveLength(1);
    expect(startedAt[0]).toBeGreaterThanOrEqual(at.getTime());

    const never = await project.backfill(loader, { ...days(1, 2), at: '2099-01-01T22:00' });
    expect(await never.cancel()).toMatchObject({ state: 'cancelled', startsAt: '2099-01-01T22:00:00.000Z' });
    expect(await project.temporal.workflow.getHandle((await never.show()).workflowId).result()).toMatchObject(
      { state: 'cancelled' },
    );
  });

  test.each(['terminate', 'cancel'] as const)(
    'does not stay running after a %s in Temporal',
    async (action) => {
      let isStuck = true;
      const loader = amounts(() => (isStuck ? new Promise(() => {}) : 1));
      const project = await startProject([loader]);
      const backfill = await project.backfill(loader, days(2));
      await expect
        .poll(() => project.states(loader, days(2)))
        .toEqual({ '2025-01-01': 'running', '2025-01-02': 'waiting' });

      await project.temporal.workflow.getHandle((await backfill.show()).workflowId)[action]();
      await expect
        .poll(() => project.states(loader, days(2)))
        .toEqual({ '2025-01-01': 'missing', '2025-01-02': 'missing' });
      expect(await backfill.show()).toMatchObject({ state: 'cancelled' });

      isStuck = false;
      await backfill.retry();
      expect(await backfill.result()).toMatchObject({ state: 'done', done: 2 });
    },
  );

  test('records a run that was terminated alone, and goes on', async () => {
    const loader = amounts(({ partition }) => (partition.key === '2025-01-01' ? new Promise(() => {}) : 1));
    const project = await startProject([loader]);
    const backfill = await project.backfill(loader, days(2));
    await expect.poll(async () => (await backfill.show()).running).toBe(1);
    const [{ workflowId }] = (await project.tidemark.history(loader)).runs;
    expect(workflowId).toContain('amounts/2025-01-01/');

    await project.temporal.workflow.getHandle(workflowId).terminate();
    expect(await backfill.result()).toMatchObject({
      done: 1,
      failed: [{ error: expect.stringContaining('Stopped in Temporal') }],
    });
  });

  test('continues as new before its history grows large, without waiting for a slow run', async () => {
    const slow = gate();
    let [atOnce, most] = [0, 0];
    const loader = pipeline('touch', { partitions: daily({ since: '2020-01-01' }), concurrency: 16 }).run(
      'touch',
      async ({ partition }) => {
        most = Math.max(most, ++atOnce);
        await (partition.key === range.from ? slow.opened : undefined);
        atOnce--;
      },
    );
    const project = await startProject([loader]);
    // More than one page of the plan, and each run adds at least four events.
    const count = Math.max(210, inject('historyLimit') / 4);
    const range = days(count, -count);
    const backfill = await project.backfill(loader, { ...range, concurrency: 4 });
    await expect
      .poll(() => backfill.show(), { timeout: 200_000, interval: 1000 })
      .toMatchObject({ done: count - 1, running: 1 });
    slow.open();
    const result = await backfill.result();
    expect(result).toMatchObject({ state: 'done', done: count });
    expect(most).toBeLessThanOrEqual(4);

    const { events } = await project.temporal.workflow.getHandle(result.workflowId).fetchHistory();
    expect(events![0].workflowExecutionStartedEventAttributes!.continuedExecutionRunId).toBeTruthy();
  }, 300_000);
});

describe('a request', () => {
  const regional = pipeline('regional', {
    partitions: daily({ since: '2025-01-01' }),
    concurrency: 2,
    params: z.object({ account: z.string().default('A'), limit: z.number().int().default(10) }),
  }).replace(
    table('regional', { partitionColumn: 'day', columns: { account: 'text', amount: 'integer' } }),
    ({ params }) => [{ account: params.account, amount: params.limit }],
  );

  test('that is refused stores nothing, and the next one works', async () => {
    const { tidemark, query, load } = await startProject([regional]);
    const refusals = [
      [{ from: '2025-05-13', to: '2025-05-12' }, /ends before it starts/],
      [{ from: daysAgo(2), to: daysAgo(-2) }, `newest complete day is ${daysAgo(1)}`],
      [{ keys: ['2024-12-31'] }, /before the first partition/],
      [{ conf: { days: [] } }, /at least one/],
      [{ conf: { day: ['2025-01-01'] } }, /Did you mean 'days'/],
      [{ params: { acount: 'B' } }, /Did you mean 'account'/],
      [{ textParams: { limit: '1.5' } }, /Param 'limit'/],
      [{ params: { account: 'x'.repeat(70_000) } }, /64 KiB/],
      [{ concurrency: 3 }, /at most 2/],
      [{ at: '2020-01-01' }, /has passed/],
      [{ id: 'a b' }, /letters, digits/],
      [{ form: '2025-01-01' }, /Did you mean 'from'/],
    ] as const;
    for (const [request, message] of refusals) {
      const error = await tidemark.trigger(regional, request).catch((error) => error);
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toMatch(message);
    }
    await expect(tidemark.plan(regional, {})).rejects.toThrow(/Say which partitions/);
    await expect(tidemark.plan('regoinal', days(1))).rejects.toThrow(/Did you mean 'regional'/);
    expect(await query('select from _tidemark.backfills')).toEqual([]);
    expect(await load(regional)).toMatchObject({ state: 'done', first: daysAgo(1) });
  });

  test('passes params as their schema types them, and a plan names what was loaded with others', async () => {
    const { tidemark, query } = await startProject([regional]);
    const request = {
      conf: { days: '2025-01-01' },
      keys: ['2025-01-01'],
      textParams: { account: '007', limit: '3' },
    };
    expect(await (await tidemark.trigger(regional, request)).result()).toMatchObject({ total: 1, done: 1 });
    expect(await query('select account, amount from regional')).toEqual([{ account: '007', amount: 3 }]);

    expect(await tidemark.plan(regional, { ...days(2), rerun: true })).toMatchObject({
      overwrites: 1,
      otherParams: ['2025-01-01'],
    });
    expect(await tidemark.plan(regional, { ...days(2), params: { limit: 3, account: '007' } })).toMatchObject(
      { otherParams: [] },
    );
  });
});

describe('a step', () => {
  test('gets its partition, a stable run id, earlier results and read-only SQL', async () => {
    const seen: object[] = [];
    const loader = pipeline('context', {
      partitions: daily({ since: '2024-01-01', zone: 'America/New_York' }),
      retry: { retries: 1, delay: '1ms' },
    })
      .step('large', () => 'x'.repeat(5_000_000))
      .step('look', async ({ partition, run, results, query }) => {
        const write = await query('create table sneaked ()').catch((error) => error.message);
        const [{ day, days, sums }] = await query(
          'select $1::date as day, array[$1::date, null] as days, array[0.10000000000000000001] as sums',
          [partition.key],
        );
        seen.push({
          ...run,
          start: partition.start.toISO(),
          hours: partition.end.diff(partition.start).as('hours'),
          write,
          day,
          days,
          sums,
        });
        if (seen.length === 1) throw new Error('once');
        return results.large.length;
      })
      .replace(amountsTable(), ({ results }) => [{ amount: results.look }]);
    const project = await startProject([loader]);

    expect(await project.load(loader, '2024-03-10')).toMatchObject({ state: 'done' });
    expect(seen[0]).toMatchObject({
      cause: 'trigger',
      start: '2024-03-10T00:00:00.000-05:00',
      hours: 23,
      day: '2024-03-10',
      days: ['2024-03-10', null],
      sums: ['0.10000000000000000001'],
    });
    expect(seen[0]).toMatchObject({ write: expect.stringContaining('read-only') });
    expect(seen[1]).toEqual(seen[0]);
    expect(await project.query('select * from amounts')).toEqual([{ day: '2024-03-10', amount: 5_000_000 }]);
    expect(await project.query(`select from _tidemark.attempts`)).toEqual([]);
  });

  test('fails after its retries, on a timeout, and on a result that JSON would change', async () => {
    let calls = 0;
    let signal: AbortSignal | undefined;
    const flaky = amounts(() => Promise.reject(new Error(`no ${++calls}`)), {
      name: 'flaky',
      retry: { retries: 2, delay: '1ms' },
    });
    const slow = amounts((context) => new Promise(() => (signal = context.signal)), {
      name: 'slow',
      step: { timeout: '200ms' },
    });
    const lossy = amounts(() => ({ total: NaN }), { name: 'lossy' });
    const project = await startProject([flaky, slow, lossy]);

    const results = await Promise.all([flaky, slow, lossy].map((loader) => project.load(loader)));
    expect(results.map(({ failed }) => failed[0].error)).toEqual([
      'pull: no 3 (after 3 attempts)',
      'pull: Timed out after 200ms',
      "pull: A step must return JSON: 'total' is NaN",
    ]);
    expect(signal?.aborted).toBe(true);
  });
});
