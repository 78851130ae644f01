// A workflow of two steps for each day, called from a few loops. That is DBOS's quickest way: its queues poll.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import pg from 'pg';

const { DBOS } = createRequire(`${process.argv[2]}/`)('@dbos-inc/dbos-sdk');
const { DATABASE_URL, BENCH_API } = process.env;
const pool = new pg.Pool({ connectionString: DATABASE_URL });

async function pull(day) {
  return (await fetch(`${BENCH_API}/revenue/${day}`)).json();
}

async function write(day, payload) {
  await pool.query(
    'with old as (delete from snapshot where day = $1) insert into snapshot (day, payload) values ($1, $2)',
    [day, payload],
  );
}

const loadDay = DBOS.registerWorkflow(async function loadDay(day) {
  const payload = await DBOS.runStep(() => pull(day), { name: 'pull' });
  await DBOS.runStep(() => write(day, payload), { name: 'write' });
});

DBOS.setConfig({ name: 'bench', systemDatabaseUrl: DATABASE_URL, enableOTLP: false });
await DBOS.launch();
process.send('ready');

const [{ days, concurrency }] = await once(process, 'message');
async function lane() {
  while (days.length > 0) await loadDay(days.shift());
}
await Promise.all(Array.from({ length: concurrency }, lane));
process.send('done');
