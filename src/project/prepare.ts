import type { DeployReport } from '../core/api/reports.js';
import type { Config } from '../core/define/config.js';
import { describeError, InputError } from '../core/errors.js';
import type { Pipeline } from '../core/define/pipeline.js';
import { now, type Session } from '../store/database.js';
import { migrate } from '../store/migrate.js';
import { hasData, hasSameCalendar, register, registrations, type Registration } from '../store/pipelines.js';
import { registerQuotas } from '../store/quotas.js';
import { forgetTicks } from '../store/schedules.js';

export type Preparation = Pick<DeployReport, 'changes' | 'warnings'>;

/** Makes the database fit for a config, and says what it changed. Both `deploy` and a starting worker do it. */
export async function prepareDatabase(
  session: Session,
  config: Config,
  dryRun = false,
): Promise<Preparation> {
  const changes = await migrate(session);
  await registerQuotas(session, config.quotas);
  const known = await registrations(session);
  for (const pipeline of config.pipelines) {
    changes.push(...(await updateRegistration(session, pipeline, known.get(pipeline.name))));
  }
  const warnings = new Set<string>();
  const warn = (warning: string): void => void warnings.add(warning);
  for (const { name, calendar, outputs } of config.pipelines) {
    for (const { target, scope } of outputs) {
      const made = await target
        .prepare({ unit: calendar.unit, scope, dryRun, query: session.plainQuery, warn })
        .catch((error: unknown) => {
          throw new InputError(`Pipeline '${name}': ${target.name}: ${describeError(error)}`);
        });
      changes.push(...made);
    }
  }
  return { changes: [...new Set(changes)], warnings: [...warnings] };
}

async function updateRegistration(
  session: Session,
  pipeline: Pipeline,
  known: Registration | undefined,
): Promise<string[]> {
  const { name, calendar, concurrency } = pipeline;
  const changes = known ? [] : [`Add pipeline ${name}`];
  if (known && !hasSameCalendar(pipeline, known)) {
    const change = `from ${known.unit}s in ${known.zone} to ${calendar.unit}s in ${calendar.zone}`;
    if (await hasData(session, name)) {
      throw new InputError(
        `Pipeline '${name}': partitions: Cannot change the calendar ${change}, because it has data. Its keys would ` +
          'then mean other spans of time, so rows would be lost or counted twice. ' +
          'Give the new calendar a new pipeline name and table.',
      );
    }
    await forgetTicks(session, name, calendar.completeUntil(await now(session)));
    changes.push(`Change the calendar of ${name} ${change}`);
  }
  if (known && known.concurrency !== concurrency) {
    changes.push(`Change the concurrency of ${name} from ${known.concurrency} to ${concurrency}`);
  }
  if (changes.length > 0) await register(session, pipeline);
  return changes;
}
