import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

const BIN = fileURLToPath(new URL('../../dist/src/cli/bin.js', import.meta.url));
export const CONFIG = fileURLToPath(new URL('project.config.ts', import.meta.url));

/** Runs the real bin on the test config. A command is a string of plain words, and then any further ones. */
export function cliWith(settings: () => Record<string, string>) {
  function start(command: string, ...words: string[]) {
    const env = { PATH: process.env.PATH, TZ: 'UTC', TIDEMARK_CONFIG: CONFIG, TIDEMARK_ACTOR: 'tester' };
    const child = spawn(BIN, [...command.split(' '), ...words], { env: { ...env, ...settings() } });
    const seen = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (chunk) => (seen[name] += chunk));
    }
    onTestFinished(() => void child.kill('SIGKILL'));
    const ended = once(child, 'close').then(([code]) => ({ code, ...seen }));
    const says = (text: string) => expect.poll(() => seen.stdout + seen.stderr).toContain(text);
    return { child, seen, ended, says };
  }
  return {
    start,
    run: (command: string, ...words: string[]) => start(command, ...words).ended,
    /** The document's fields, beside the exit code. */
    async json(command: string, ...words: string[]) {
      const { code, stdout } = await start(command, ...words, '--json').ended;
      return { code, ...JSON.parse(stdout) };
    },
  };
}

/** The address of a server that drops every connection, for as long as the test runs. */
export async function deadServer() {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}
