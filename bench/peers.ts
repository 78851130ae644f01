import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { run } from '../src/local/programs.js';

export interface Peer {
  name: string;
  days_per_second: number;
  peak_pss_mb: number;
  list_command_seconds: number;
}

const SCRIPT = resolve(process.env.BENCH_PEERS ?? '../shared/peers', 'run.sh');

export const hasPeers = existsSync(SCRIPT);

/** Has another orchestrator do the same backfill, on servers of its own. */
export async function measurePeer(
  name: 'Airflow' | 'Prefect',
  days: number,
  concurrency: number,
): Promise<Peer> {
  const { stdout } = await run('bash', [SCRIPT, name.toLowerCase(), String(days), String(concurrency)], {
    // The harness's folder is not ours to write in.
    env: { ...process.env, PYTHONDONTWRITEBYTECODE: '1' },
  });
  const result = JSON.parse(stdout) as Peer & { version: string };
  return { ...result, name: `${name} ${result.version}` };
}
