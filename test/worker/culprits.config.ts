// Steps that harm their worker, and one that merely waits beside them.
import { createReadStream } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineConfig } from 'tidemark';
import { amounts } from '../support/pipelines.js';

const harms = {
  async blocks() {
    await sleep(10);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5500);
    return 1;
  },
  async leaks() {
    for (const kept = []; ; await sleep(2)) kept.push(new Array(500_000).fill(0.5));
  },
  floods() {
    for (const kept = []; ;) kept.push(new Array(1_000_000).fill(0.5));
  },
  exits: () => process.exit(3),
  streams: () => new Promise((resolve) => createReadStream('/no/such/file').on('end', () => resolve(1))),
  rejects: () => new Promise(() => void Promise.reject(new Error('Forgotten'))),
};

export default defineConfig({
  pipelines: [
    ...Object.entries(harms).map(([name, harm]) =>
      amounts(harm, { name, step: { timeout: name === 'rejects' ? '1s' : '5m' } }),
    ),
    amounts(async ({ fetch }) => (await fetch(process.env.SOURCE_URL!)).json(), { name: 'innocent' }),
  ],
});
