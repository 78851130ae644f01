import { createCipheriv, createHash } from 'node:crypto';
import { serialize } from 'node:v8';
import { expect, test } from 'vitest';
import { startSource } from '../support/source.js';
import { shareProject } from '../support/steps.js';

const { start, project } = shareProject({ retry: { delay: '1h' } });

/** An answer to a GET with the attempt's first bearer token, as release 0.1.0 stored it. */
function keptBy010(url: string, body: number) {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  const identity = digest(JSON.stringify(['GET', url, [['authorization', 0]]])).toString('hex');
  const nonce = Buffer.alloc(12);
  const cipher = createCipheriv('aes-256-gcm', digest(`key${identity}`), nonce);
  const answer = {
    status: 200,
    statusText: 'OK',
    headers: [],
    url,
    redirected: false,
    body: Buffer.from(`${body}`),
  };
  const text = [cipher.update(serialize(answer)), cipher.final()];
  return [digest(`name${identity}0`).toString('hex'), Buffer.concat([nonce, cipher.getAuthTag(), ...text])];
}

test.for([
  { accounts: ['1'], amount: 1, requests: 0 },
  { accounts: ['2', '1'], amount: 21, requests: 2 },
])(
  'a step with the accounts $accounts pays $requests times for what 0.1.0 kept',
  async ({ accounts, amount, requests }) => {
    const source = await startSource(({ headers }) => Number(headers.authorization!.slice(-1)));
    const url = `${source.url}/`;
    const { key, backfill } = await start(async ({ fetch }, attempt) => {
      if (attempt === 1) throw new Error('Again');
      let digits = '';
      for (const account of accounts)
        digits += await (await fetch(url, { headers: { authorization: `Bearer ${account}` } })).text();
      return digits;
    });
    await expect.poll(() => backfill.show()).toMatchObject({ state: 'waiting' });
    await project().query(
      `with marked as (update _tidemark.attempts set kept_bytes = 1, step_counters = '{"isFromFirstRelease": true}' returning run)
     insert into _tidemark.answers select run, $1, $2 from marked`,
      keptBy010(url, 1),
    );
    // With its wait gone, the run is woken.
    await project().query('delete from _tidemark.waits');

    expect(await backfill.result()).toMatchObject({ state: 'done' });
    expect(await project().query('select amount from amounts where day = $1', [key])).toEqual([{ amount }]);
    expect(source.log).toHaveLength(requests);
  },
);
