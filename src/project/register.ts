// Tells the database what a config's pipelines are. A starting worker does it too, for a project that never
// runs `deploy`, but it changes nothing that `deploy` has registered.
import { isDeepStrictEqual } from 'node:util';
import { applyMembers, askMembers, type MemberAnswer } from '../../activities/members.js';
import type { Config } from '../core/define/config.js';
import { shapeOf, type Pipeline } from '../core/define/pipeline.js';
import { InputError } from '../core/errors.js';
import type { Redactor } from '../core/redact.js';
import { now, type Database, type Session } from '../store/database.js';
import { forgetMembers } from '../store/members.js';
import * as store from '../store/pipelines.js';
import { forgetTicks } from '../store/schedules.js';
import type { Preparation } from './prepare.js';

export type Registrar = 'deploy' | 'worker';
export type MemberAnswers = ReadonlyMap<string, MemberAnswer>;

/** Call it before the deploy's transaction, so that a slow function holds no lock. */
export async function askAllMembers(
  { pipelines }: Config,
  db: Database,
  redactor: Redactor,
): Promise<MemberAnswers> {
  const answers = pipelines.flatMap(({ name, each }) =>
    each ? [askMembers(each, db, redactor).then((answer) => [name, answer] as const)] : [],
  );
  return new Map(await Promise.all(answers));
}

export async function registerPipelines(
  session: Session,
  pipelines: readonly Pipeline[],
  by: Registrar,
  members: MemberAnswers,
): Promise<Preparation> {
  const report: Preparation = { changes: [], warnings: [] };
  const registrations = await store.registrations(session);
  for (const pipeline of pipelines) {
    const { name } = pipeline;
    const known = registrations.get(name);
    const changes = known ? await changeKeys(session, pipeline, known, by) : [`Add pipeline ${name}`];

    if (by === 'worker' && known?.isDeployed) {
      // The first release kept no revisions.
      if (!known.shape) await store.addRevision(session, pipeline);
      const difference = store.differenceFrom(known, pipeline);
      if (difference)
        report.warnings.push(
          `Pipeline '${name}' ${difference}. This worker does no work that is planned for the deployed one.`,
        );
      continue;
    }

    if (known) changes.push(...changesOfSettings(pipeline, known, by));
    if (changes.length > 0 || (by === 'deploy' && !known?.isDeployed))
      await store.register(session, pipeline, by === 'deploy');
    if (!isDeepStrictEqual(known?.shape, shapeOf(pipeline))) {
      await (by === 'deploy' ? store.addRevision : store.revisionFor)(session, pipeline);
    }
    const answer = members.get(name);
    const ofMembers = answer && (await applyMembers(session, name, answer));
    report.changes.push(...changes, ...(ofMembers?.changes ?? []));
    if (ofMembers?.warning) report.warnings.push(ofMembers.warning);
  }

  if (by === 'deploy') {
    const dropped = await store.stopFollowingExcept(
      session,
      pipelines.map(({ name }) => name),
    );
    report.changes.push(...dropped.map((name) => `Remove the schedule of ${name}`));
  }
  return report;
}

/** The calendar and the dimension say what a key means, so they can change only while there is no data. */
async function changeKeys(
  session: Session,
  pipeline: Pipeline,
  known: store.Registration,
  by: Registrar,
): Promise<string[]> {
  const { name, calendar, each } = pipeline;
  const mayChange = by === 'deploy' || !known.isDeployed;
  const changes: string[] = [];

  if (!store.hasSameCalendar(pipeline, known)) {
    const change = `from ${known.unit}s in ${known.zone} to ${calendar.unit}s in ${calendar.zone}`;
    if (await store.hasData(session, name)) {
      throw new InputError(
        `Pipeline '${name}': partitions: Cannot change the calendar ${change}, because it has data. Its keys would ` +
          'then mean other spans of time, so rows would be lost or counted twice. ' +
          'Give the new calendar a new pipeline name and table.',
      );
    }
    if (mayChange) await forgetTicks(session, name, calendar.completeUntil(await now(session)));
    changes.push(`Change the calendar of ${name} ${change}`);
  }

  if ((each?.dimension ?? null) !== known.dimension) {
    const change = `from ${known.dimension ?? 'none'} to ${each?.dimension ?? 'none'}`;
    if (await store.hasData(session, name)) {
      throw new InputError(
        `Pipeline '${name}': each: Cannot change the dimension ${change}, because it has data, which the ledger ` +
          'would no longer find. Give it a new pipeline name, and adopt the rows.',
      );
    }
    if (mayChange) await forgetMembers(session, name);
    changes.push(`Change the dimension of ${name} ${change}`);
  }
  return changes;
}

function changesOfSettings(pipeline: Pipeline, known: store.Registration, by: Registrar): string[] {
  const { name, concurrency, followsUpstream, after } = pipeline;
  const { version, tables } = shapeOf(pipeline);
  const changes: string[] = [];
  const compare = (what: string, from: string | number, to: string | number): void => {
    if (from !== to) changes.push(`Change the ${what} of ${name} from ${from} to ${to}`);
  };
  compare('concurrency', known.concurrency, concurrency);
  if (by === 'worker') return changes;

  if (known.shape) {
    compare('version', known.shape.version, version);
    compare('tables', known.shape.tables.join(', ') || 'none', tables.join(', ') || 'none');
  }
  const follows = followsUpstream ? after.map((upstream) => upstream.name) : [];
  compare('followed upstreams', known.follows.join(', ') || 'none', follows.join(', ') || 'none');
  return changes;
}
