import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';

export interface ChildOptions extends SpawnOptions {
  /** The signal that asks it to stop. Default: SIGTERM. */
  stopSignal?: NodeJS.Signals;
}

export interface Child {
  readonly process: ChildProcess;
  /** Resolves once it has ended, for whatever reason. */
  readonly ended: Promise<void>;
  running(): boolean;
  /** Asks it to stop, and kills it if it takes too long. */
  stop(): Promise<void>;
  kill(): Promise<void>;
}

const STOP_TIMEOUT_MS = 30_000;

/** Starts a process that ends with this one, even if this one is killed. */
export function startChild(command: string, args: string[], options: ChildOptions = {}): Child {
  const { stopSignal = 'SIGTERM' } = options;
  // In a group of its own, it is spared the terminal's Ctrl-C, so that its owner can stop things in order.
  const child = spawn(command, args, { ...options, detached: true });
  // `read` returns when its pipe closes, which the kernel sees to however this process dies.
  const watchdog = spawn('/bin/sh', ['-c', `read _; kill -s ${stopSignal.slice(3)} ${child.pid}`], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  let running = true;
  const ended = new Promise((resolve) => child.once('exit', resolve).on('error', resolve)).then(() => {
    running = false;
    watchdog.kill('SIGKILL');
  });
  const kill = (): Promise<void> => {
    child.kill('SIGKILL');
    return ended;
  };
  return {
    process: child,
    ended,
    running: () => running,
    kill,
    async stop() {
      child.kill(stopSignal);
      const patience = setTimeout(() => void kill(), STOP_TIMEOUT_MS);
      await ended;
      clearTimeout(patience);
    },
  };
}
