import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { run } from '../../src/local/programs.js';
import { seconds } from '../figure.js';
import { built, nextMessage, withStack } from '../stack.js';
import { peakMemory } from '../usage.js';
import { CONCURRENCY, lastDays, requireRowForEachDay, SETTLE_MS } from '../workload.js';

const VERSION = '5.3.0';
export const DBOS = `DBOS ${VERSION}`;

/** It is no dependency of the project, so it is installed beside the other peers. */
const FOLDER = join(process.env.PEERS_CACHE ?? join(tmpdir(), 'backfill-peers'), `dbos-${VERSION}`);

export interface DbosRun {
  seconds: number;
  memory: number;
}

/** Timed inside a process that is already up, which favours it: Tidemark's time includes the start of its CLI. */
export async function dbosBackfill(days: number): Promise<DbosRun> {
  if (!existsSync(join(FOLDER, 'package-lock.json'))) {
    await run('npm', ['install', '--prefix', FOLDER, '--ignore-scripts', `@dbos-inc/dbos-sdk@${VERSION}`]);
  }
  return withStack(async (stack) => {
    await stack.temporal.stop();
    const worker = stack.startNode(built('../../bench/peers/dbos-worker.mjs'), FOLDER);
    await nextMessage(worker);
    await sleep(SETTLE_MS);
    let time = 0;
    const memory = await peakMemory([worker.process.pid!], async () => {
      worker.process.send({ days: lastDays(days), concurrency: CONCURRENCY });
      time = await seconds(() => nextMessage(worker));
    });
    await requireRowForEachDay(stack, 'snapshot', days);
    return { seconds: time, memory };
  });
}
