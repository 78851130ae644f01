import type { Context } from 'hono';

/** What a form or a link sent, by name. Params are as typed; the rest are trimmed, and left out if blank. */
export type Fields = Partial<Record<string, string>>;

export const PARAM_PREFIX = 'params.';

export async function readFields(c: Context): Promise<Fields> {
  const sent = c.req.method === 'POST' ? await c.req.parseBody() : c.req.query();
  return Object.fromEntries(
    Object.entries(sent).flatMap(([name, value]) => {
      if (typeof value !== 'string') return [];
      if (name.startsWith(PARAM_PREFIX)) return [[name, value]];
      return value.trim() ? [[name, value.trim()]] : [];
    }),
  );
}

/** Whether a checkbox is ticked. A browser sends `on`, and a link may spell it out. */
export function isOn(value: string | undefined): boolean {
  return /^(on|true|yes|1)$/i.test(value ?? '');
}
