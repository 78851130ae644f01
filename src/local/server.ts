import { open, readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { UnreachableError } from '../core/errors.js';
import { startChild, type Child, type ChildOptions } from './child.js';

export interface ServerOptions {
  /** Where its data and its log are kept. A later start finds the data again. */
  directory: string;
  /** The port to use if it is free. Default: any. */
  port?: number;
  /** Hears of anything slow or surprising, such as an installation. */
  say?: (line: string) => void;
}

export interface LocalServer {
  readonly log: string;
  pid(): number;
  /** Resolves when its current process ends. */
  ended(): Promise<void>;
  stop(): Promise<void>;
  /** Ends it without warning, as a crash would. */
  kill(): Promise<void>;
  /** Starts it again after `stop` or `kill`, on the same port and data. */
  start(): Promise<void>;
}

interface ServerPlan<Ports> {
  title: string;
  command: string;
  options: ChildOptions;
  log: string;
  /** What it logs once it serves. An open port would prove less, since that may be another program's. */
  ready: RegExp;
  choosePorts: () => Promise<Ports>;
  prepare: (ports: Ports) => string[] | Promise<string[]>;
}

const START_TIMEOUT_MS = 90_000;
const ATTEMPTS = 8;

/** Starts a server, with the arguments that `prepare` returns, and waits until it serves. */
export async function startServer<Ports>(plan: ServerPlan<Ports>): Promise<[LocalServer, Ports]> {
  let [child, ports] = await launch(plan);
  const server: LocalServer = {
    log: plan.log,
    pid: () => child.process.pid!,
    ended: () => child.ended,
    stop: () => child.stop(),
    kill: () => child.kill(),
    async start() {
      [child, ports] = await launch({ ...plan, choosePorts: () => Promise.resolve(ports) });
    },
  };
  return [server, ports];
}

/** An early exit is tried again: a port may have been taken meanwhile, or a predecessor may still be ending. */
async function launch<Ports>(plan: ServerPlan<Ports>): Promise<[Child, Ports]> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  for (let attempt = 1; attempt <= ATTEMPTS && Date.now() < deadline; attempt++) {
    const ports = await plan.choosePorts();
    const args = await plan.prepare(ports);
    const log = await open(plan.log, 'w', 0o600);
    const child = startChild(plan.command, args, { ...plan.options, stdio: ['ignore', log.fd, log.fd] });
    await log.close();
    while (child.running() && Date.now() < deadline) {
      if (plan.ready.test(await readFile(plan.log, 'utf8'))) return [child, ports];
      await sleep(25);
    }
    await child.kill();
    await sleep(attempt * 200);
  }
  const lastLines = (await readFile(plan.log, 'utf8')).trim().split('\n').slice(-8).join('\n');
  throw new UnreachableError(`${plan.title} did not start. The end of ${plan.log}:\n${lastLines}`);
}
