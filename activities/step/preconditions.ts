import { PermanentError } from '../../src/core/errors.js';
import { ledgerTargets } from '../../src/core/define/pipeline.js';
import { describeUpstream } from '../../src/core/plan/planner.js';
import { currentLoads, whyStale, type Inputs } from '../../src/core/plan/ledger-view.js';
import { readLedger } from '../../src/store/ledger.js';
import { recordInputs, type Pause } from '../../src/store/runs.js';
import type { Attempt } from './attempt.js';

export class UpstreamWait extends Error {
  override name = 'UpstreamWait';

  constructor(readonly pause: Pause) {
    super(pause.why);
  }
}

/** Records what the run is built on, before it reads: a change from then on makes it stale. */
export async function checkUpstream(attempt: Attempt): Promise<Inputs> {
  const { db, pipeline, claim } = attempt;
  if (pipeline.after.length === 0) return {};
  if (claim.inputs) return claim.inputs;
  const { period } = attempt;
  const ledger = await readLedger(db, [pipeline], period);
  const missing = ledger.missingUpstream(pipeline, period);
  if (missing.length === 0) {
    const inputs = ledger.inputs(pipeline, period);
    await recordInputs(db, attempt.id, inputs);
    return inputs;
  }

  for (const upstream of missing) {
    const { error, unfinished } = ledger.record(upstream.pipeline, upstream.period.key);
    if (error === undefined || unfinished.length > 0) continue;
    throw new PermanentError(`Upstream ${describeUpstream([upstream])} failed: ${error}`);
  }
  const names = describeUpstream(missing);
  if (claim.cause !== 'schedule') throw new PermanentError(`Upstream is missing: ${names}`);
  const ms = claim.requestedAt + (pipeline.schedule?.catchupWindow ?? 0) - claim.now;
  if (ms <= 0) throw new PermanentError(`The catchup window ended, and upstream is still missing: ${names}`);

  const awaits = missing.map(({ pipeline, period }) => ({
    pipeline: pipeline.name,
    key: period.key,
    target: ledgerTargets(pipeline)[0]!,
  }));
  throw new UpstreamWait({
    wait: 'upstream',
    why: `waiting for ${names}`,
    ms,
    counters: {},
    keepAnswers: false,
    awaits,
  });
}

/** Whether another run has already done just what this one was planned to do. */
export function isLoadedSincePlanned({ pipeline, claim }: Attempt, params: string, inputs: Inputs): boolean {
  const loads = currentLoads(pipeline, claim.loads);
  return (
    loads.length > 0 &&
    loads.every(
      (load) =>
        load.token > (claim.replaces ?? 0) && load.params === params && load.version === pipeline.version,
    ) &&
    whyStale(pipeline, loads, inputs) === undefined
  );
}
