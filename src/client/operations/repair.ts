import type { PartitionRef } from '../../core/plan/dependencies.js';
import type { Load } from '../../core/plan/records.js';
import { withMember } from '../../core/define/members.js';
import { InputError } from '../../core/errors.js';
import type { Output, Pipeline } from '../../core/define/pipeline.js';
import type { Finding, LedgerChange, VerifyReport } from '../../core/api/reports.js';
import type { Attribution, Selection } from '../../core/api/request.js';
import * as select from '../../core/plan/selection.js';
import type { LedgerView } from '../../core/plan/ledger-view.js';
import type { FoundPartition } from '../../core/define/target.js';
import { plural, someOf } from '../../core/text.js';
import { validate } from '../../core/validate.js';
import { now as readClock, type Session } from '../../store/database.js';
import { recordEvent } from '../../store/events.js';
import { adoptRows, invalidateLoads, readLedger, type Adoption } from '../../store/ledger.js';
import { requireDeployed } from '../../store/pipelines.js';
import type { Project } from '../project.js';
import { filterSelection } from './plan.js';
import { ledgerRequest } from './request.js';

type LedgerRequest = Selection & Attribution & { dryRun?: boolean };
type Contents = Map<Output, Map<string, FoundPartition>>;

/** What each of the pipeline's targets really holds, by key. */
async function readContents(
  { plainQuery }: Session,
  { name, calendar, outputs }: Pipeline,
): Promise<Contents> {
  if (outputs.length === 0) throw new InputError(`${name} has no table to look at.`, 'pipeline');
  const contents: Contents = new Map();
  for (const output of outputs) {
    const { target, scope } = output;
    if (!target.inspect)
      throw new InputError(`${target.name} can't be compared with the ledger.`, 'pipeline');
    const found = await target.inspect({
      unit: calendar.unit,
      zone: calendar.zone,
      scope,
      query: plainQuery,
    });
    contents.set(output, new Map(found.map((partition) => [calendar.at(partition.start).key, partition])));
  }
  return contents;
}

function describeDuplicates({ duplicates, duplicateKeys }: FoundPartition): string {
  const samples = duplicateKeys.map(({ key, count }) => `${JSON.stringify(key)} × ${count}`);
  return `${plural(duplicates, 'duplicate row')}: ${someOf(samples, 3)}`;
}

function compare(
  found: FoundPartition | undefined,
  load: Load | undefined,
): [Finding['kind'], string] | undefined {
  if (found && found.duplicates > 0) return ['duplicates', describeDuplicates(found)];
  if (!load)
    return found
      ? ['unrecorded', `${plural(found.rows, 'row')} that the ledger doesn't know`]
      : ['gap', 'no rows, and no load'];
  const rows = found?.rows ?? 0;
  if (rows !== load.rows) return ['changed', `${plural(rows, 'row')}, where the ledger has ${load.rows}`];
  if (found && found.fingerprint !== load.fingerprint)
    return ['changed', 'values differ from those that were loaded'];
  return undefined;
}

export async function verify(
  project: Project,
  given: Pipeline | string,
  range: { from?: string; to?: string } = {},
): Promise<VerifyReport> {
  const pipeline = project.pipeline(given);
  const { calendar } = pipeline;
  const { from, to } = select.parseSelection(pipeline, range);
  select.refuseBackwards({ from, to });
  const db = await project.deployedDb();
  await requireDeployed(db, [pipeline]);

  // One snapshot for table and ledger, so that a run which commits meanwhile isn't taken for damage.
  const [contents, ledger] = await db.transaction(
    async (session) =>
      [await readContents(session, pipeline), await readLedger(session, [pipeline])] as const,
    { readOnly: true, repeatableRead: true },
  );
  const keys = new Set([
    ...ledger.loadedKeys(pipeline, ''),
    ...[...contents.values()].flatMap((found) => [...found.keys()]),
  ]);
  const known = select.extentOf(select.uniquePeriods([...keys].map((key) => calendar.parse(key))));
  const end = Math.min(to?.end ?? known.end, calendar.completeUntil(await readClock(db)));
  const periods = select.periodsWithin(calendar, from?.start ?? known.start, end);

  const findings = periods.flatMap((period) =>
    [...contents].flatMap(([{ id: target }, found]): Finding[] => {
      const { key } = period;
      const load = ledger.loads({ pipeline, member: '', period }).find((load) => load.target === target);
      const [kind, message = ''] = compare(found.get(key), load) ?? [];
      return kind ? [{ key, target, kind, message }] : [];
    }),
  );
  return { pipeline: pipeline.name, ok: findings.length === 0, checked: periods.length, findings };
}

/** Runs a change of the ledger over a selection, and records it. */
async function changeLedger(
  project: Project,
  pipeline: Pipeline,
  action: 'adopt' | 'invalidate',
  request: LedgerRequest,
  change: (
    session: Session,
    partitions: PartitionRef[],
    ledger: LedgerView,
  ) => Promise<Omit<LedgerChange, 'pipeline'>>,
): Promise<LedgerChange> {
  validate('', ledgerRequest, request);
  select.parseSelection(pipeline, request);
  const author = project.author(request);
  const db = await project.deployedDb();
  await requireDeployed(db, [pipeline]);

  return db.transaction(
    async (session) => {
      const candidates = select.candidates(pipeline, request, await readClock(session));
      const ledger = await readLedger(session, [pipeline], { range: select.extentOf(candidates) });
      const partitions = await filterSelection(session, pipeline, candidates, request, ledger);
      const { keys, skipped } = await change(session, partitions, ledger);
      const detail = `${plural(keys.length, 'partition')}: ${someOf(keys)}`;
      if (keys.length > 0)
        await recordEvent(session, { ...author, action, pipeline: pipeline.name, keys, detail });
      return { pipeline: pipeline.name, keys, skipped };
    },
    { rollBack: request.dryRun },
  );
}

export async function adopt(
  project: Project,
  given: Pipeline | string,
  request: LedgerRequest,
): Promise<LedgerChange> {
  const pipeline = project.pipeline(given);
  return changeLedger(project, pipeline, 'adopt', request, async (session, partitions, ledger) => {
    const contents = await readContents(session, pipeline);
    const skipped: LedgerChange['skipped'] = [];
    const adoptions = partitions.flatMap((ref): Adoption[] => {
      const { period, member } = ref;
      const found = [...contents].map(([{ id }, partitions]) => ({
        id,
        partition: partitions.get(period.key),
      }));
      const absent = found.find(({ partition }) => !partition);
      const damaged = found.find(({ partition }) => partition?.duplicates)?.partition;
      const why = ledger.isLoaded(ref)
        ? 'done'
        : damaged
          ? describeDuplicates(damaged)
          : absent && `no rows in ${absent.id}`;
      if (why) skipped.push({ key: period.key, why });
      if (why) return [];
      const inputs = ledger.inputs(ref);
      return found.map(({ id, partition }) => ({
        ...period,
        member,
        target: id,
        rows: partition!.rows,
        fingerprint: partition!.fingerprint,
        inputs,
      }));
    });
    return { keys: (await adoptRows(session, pipeline, adoptions)).map(({ key }) => key), skipped };
  });
}

export async function invalidate(
  project: Project,
  given: Pipeline | string,
  request: LedgerRequest,
): Promise<LedgerChange> {
  const pipeline = project.pipeline(given);
  return changeLedger(project, pipeline, 'invalidate', request, async (session, partitions, ledger) => {
    const { actor, reason } = project.author(request);
    // A run that has begun to read will write what it read before now.
    const hasRows = (partition: PartitionRef): boolean =>
      ledger.isLoaded(partition) || ledger.record(partition).unfinished.some(({ hasRead }) => hasRead);
    const marked = partitions.filter(hasRows);
    await invalidateLoads(
      session,
      pipeline.name,
      marked,
      `invalidated by ${actor}${reason ? `: ${reason}` : ''}`,
    );
    return {
      keys: marked.map(({ period }) => period.key),
      skipped: partitions
        .filter((partition) => !hasRows(partition))
        .map(({ period, member }) => withMember({ key: period.key, why: 'not loaded' }, member)),
    };
  });
}
