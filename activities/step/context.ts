import type { StepContext } from '../../src/core/define/context.js';
import { decodeResult } from '../../src/core/define/result.js';
import type { Attempt } from './attempt.js';
import type { Source } from './fetch.js';

export function contextFor(attempt: Attempt, source: Source, params: unknown): StepContext {
  const { pipeline, claim, step, signal, log, dependencies } = attempt;
  return {
    partition: pipeline.calendar.partition(attempt.period),
    run: { id: `${dependencies.project}-${attempt.id.run}`, cause: claim.cause },
    params,
    results: Object.fromEntries(
      claim.results.map((json, index) => [pipeline.steps[index]!.name, decodeResult(json)]),
    ),
    fetch: source.fetch,
    spend: (requests) => source.spend(step.quotas, requests),
    // Rolled back, so that a setting which the query changes doesn't stay on the connection.
    query: (text, values) =>
      dependencies.dataDb.transaction((session) => session.plainQuery(text, values), {
        readOnly: true,
        rollBack: true,
        signal,
      }),
    log,
    signal,
  };
}
