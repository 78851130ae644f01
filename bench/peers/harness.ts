import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { run } from '../../src/local/programs.js';
import type { Settings } from '../settings.js';
import { CONCURRENCY, DAYS } from '../workload.js';

export interface Peer {
  name: string;
  days_per_second: number;
  peak_pss_mb: number;
  list_command_seconds: number;
}

type PeerName = 'Airflow' | 'Prefect';

const SCRIPT = resolve(process.env.BENCH_PEERS ?? '../shared/peers', 'run.sh');

export const hasHarness = existsSync(SCRIPT);

/** Airflow takes minutes, and two parts want its figures. */
const measured: Partial<Record<PeerName, Peer>> = {};

/** Has another orchestrator do the same backfill, on servers of its own. Undefined if peers are left out. */
export async function measurePeer(name: PeerName, settings: Settings): Promise<Peer | undefined> {
  if (!settings.withPeers || !hasHarness) return undefined;
  return (measured[name] ??= await runHarness(name, settings.size(DAYS)));
}

async function runHarness(name: PeerName, days: number): Promise<Peer> {
  console.error(`Measuring ${name}…`);
  const { stdout } = await run('bash', [SCRIPT, name.toLowerCase(), String(days), String(CONCURRENCY)], {
    // The harness's folder is not ours to write in.
    env: { ...process.env, PYTHONDONTWRITEBYTECODE: '1' },
  });
  const result = JSON.parse(stdout) as Peer & { version: string };
  return { ...result, name: `${name} ${result.version}` };
}
