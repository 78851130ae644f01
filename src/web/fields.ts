import type { Context } from 'hono';

/** What a form sent, by name. Blank fields are left out. */
export type Fields = Partial<Record<string, string>>;

export async function readFields(c: Context): Promise<Fields> {
  const sent = c.req.method === 'POST' ? await c.req.parseBody() : c.req.query();
  return Object.fromEntries(
    Object.entries(sent).flatMap(([name, value]) =>
      typeof value === 'string' && value.trim() ? [[name, value.trim()]] : [],
    ),
  );
}
