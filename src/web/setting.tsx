// What every screen needs and none should have to be handed: the zone, the visitor and the servers' health.
import type { Context } from 'hono';
import { createContext, useContext, type Child } from 'hono/jsx';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Health } from '../core/api/upkeep.js';
import type { Config } from '../core/define/config.js';

export interface Setting {
  /** Every time on every screen is in it. */
  zone: string;
  /** Set for a visitor who has signed in. */
  name?: string | undefined;
  health?: Health | undefined;
}

export interface PageEnv {
  /** `actor` is what the record says of this visitor's changes. */
  Variables: Setting & { actor: string };
}

const SettingContext = createContext<Setting>({ zone: 'UTC' });

export const useSetting = (): Setting => useContext(SettingContext);

export function render(
  c: Context<PageEnv>,
  page: Child,
  status: ContentfulStatusCode = 200,
): Response | Promise<Response> {
  const { zone, name, health } = c.var;
  return c.html(
    <SettingContext.Provider value={{ zone, name, health }}>{page}</SettingContext.Provider>,
    status,
  );
}

/** The zone that more than half of the pipelines are in, or else UTC. */
export function zoneOf({ pipelines }: Config): string {
  const zones = pipelines.map(({ calendar }) => calendar.zone).sort();
  const middle = zones[Math.floor(zones.length / 2)] ?? 'UTC';
  return zones.filter((zone) => zone === middle).length > zones.length / 2 ? middle : 'UTC';
}
