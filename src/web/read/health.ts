import type { Health } from '../../core/api/upkeep.js';
import type { Tidemark } from '../../core/api/tidemark.js';

/** A Temporal that is frozen takes seconds to be found so. While it is down, pages don't wait for the next try. */
export function healthReader(tidemark: Tidemark): () => Promise<Health> {
  let latest: Health | undefined;
  let reading: Promise<Health> | undefined;
  return () => {
    reading ??= tidemark
      .health()
      .then((health) => (latest = health))
      .finally(() => (reading = undefined));
    if (!latest || latest.temporal) return reading;
    reading.catch(() => (latest = undefined));
    return Promise.resolve(latest);
  };
}
