import type { DeployReport } from '../core/api/reports.js';
import type { Config } from '../core/define/config.js';
import { describeError, InputError } from '../core/errors.js';
import { type Session } from '../store/database.js';
import { migrate } from '../store/migrate.js';
import { registerQuotas } from '../store/quotas.js';
import { registerPipelines, type MemberAnswers, type Registrar } from './register.js';

export type Preparation = Pick<DeployReport, 'changes' | 'warnings'>;

interface Occasion {
  by: Registrar;
  dryRun: boolean;
  members: MemberAnswers;
}

/** Makes the database fit for a config, and says what it changed. Both `deploy` and a starting worker do it. */
export async function prepareDatabase(
  session: Session,
  config: Config,
  { by, dryRun, members }: Occasion,
): Promise<Preparation> {
  const changes = await migrate(session);
  await registerQuotas(session, config.quotas);
  const registered = await registerPipelines(session, config, by, members);
  changes.push(...registered.changes);
  const warnings = new Set(registered.warnings);
  const warn = (warning: string): void => void warnings.add(warning);
  for (const { name, calendar, each, outputs } of config.pipelines) {
    for (const { target, scope, merge } of outputs) {
      const made = await target
        .prepare({
          unit: calendar.unit,
          scope,
          dimension: each?.dimension,
          mergeBy: merge?.by,
          dryRun,
          query: session.plainQuery,
          warn,
        })
        .catch((error: unknown) => {
          throw new InputError(`Pipeline '${name}': ${target.name}: ${describeError(error)}`);
        });
      changes.push(...made);
    }
  }
  return { changes: [...new Set(changes)], warnings: [...warnings] };
}
