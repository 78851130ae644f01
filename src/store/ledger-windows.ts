// Reads parts of many pipelines' ledgers in a few statements, for the commands that look at all of them.
import type { Pipeline } from '../core/define/pipeline.js';
import { groupBy } from '../core/group-by.js';
import { rangeRead } from '../core/plan/dependencies.js';
import { LedgerView } from '../core/plan/ledger-view.js';
import type { PipelineRecord } from '../core/plan/records.js';
import type { TimeRange } from '../core/time/calendar.js';
import type { Db } from './database.js';
import { gather, loadsIn, recordsOf, runsIn, type LoadRow, type RunRow } from './ledger-rows.js';

export interface Window extends TimeRange {
  pipeline: Pipeline;
}

const WINDOWS = 'unnest($1::text[], $2::float8[], $3::float8[]) as win (name, start, "end")';
const IN_WINDOW = `pipeline = win.name and starts_at >= to_timestamp(win.start / 1000) and starts_at < to_timestamp(win."end" / 1000)`;

/** Reads the ledger as it is at one moment. */
export function atOneMoment<T>(db: Db, read: (session: Db) => Promise<T>): Promise<T> {
  const work = async (session: Db): Promise<T> => {
    // The planner takes a thousand small lookups for one large query, and would spend seconds compiling it.
    await session.query('set local jit = off');
    return read(session);
  };
  return db.transaction(work, { readOnly: true, repeatableRead: true });
}

/** What is known of these partitions, and of those that they are built on directly. */
export async function readWindows(db: Db, windows: Window[], now: number): Promise<LedgerView> {
  const all = united(windows.flatMap((window) => [window, ...windowsRead(window)]));
  if (all.length === 0) return new LedgerView(new Map(), now, false);
  const values = [
    all.map(({ pipeline }) => pipeline.name),
    all.map(({ start }) => start),
    all.map(({ end }) => end),
  ];
  const inEach = <Row>(select: string): Promise<(Row & { name: string })[]> =>
    db.query(`select win.name, found.* from ${WINDOWS}, lateral (${select} offset 0) found`, values);
  const runs = byName(await inEach<RunRow>(runsIn(IN_WINDOW)));
  const loads = byName(await inEach<LoadRow>(loadsIn(IN_WINDOW)));

  const pipelines = new Map(all.map(({ pipeline }) => [pipeline.name, pipeline]));
  const found = new Map<Pipeline, PipelineRecord['partitions']>();
  for (const [name, pipeline] of pipelines)
    found.set(pipeline, gather(runs.get(name) ?? [], loads.get(name) ?? []));
  return new LedgerView(await recordsOf(db, found), now, false);
}

function windowsRead({ pipeline, start, end }: Window): Window[] {
  return pipeline.dependencies.map((dependency) => {
    const read = rangeRead(pipeline, dependency, pipeline.calendar.at(start));
    return { pipeline: dependency.upstream, start: dependency.upstream.calendar.at(read.start).start, end };
  });
}

/** Joins windows that touch, so that no row comes twice. */
function united(windows: Window[]): Window[] {
  const latest = new Map<string, Window>();
  const apart: Window[] = [];
  for (const { pipeline, start, end } of windows.toSorted((a, b) => a.start - b.start)) {
    const before = latest.get(pipeline.name);
    if (before && start <= before.end) {
      before.end = Math.max(before.end, end);
    } else {
      apart.push({ pipeline, start, end });
      latest.set(pipeline.name, apart.at(-1)!);
    }
  }
  return apart;
}

function byName<Row extends { name: string }>(rows: Row[]): Map<string, Row[]> {
  return new Map(groupBy(rows, ({ name }) => name));
}
