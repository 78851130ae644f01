import { existsSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';

export type Env = Record<string, string | undefined>;

export const STATE_DIRECTORY = '.tidemark';

/** `tidemark dev` writes its servers' addresses here, in the format of `.env`, for other commands to find. */
export const DEV_ENV_FILE = join(STATE_DIRECTORY, 'dev.env');

/** The first of `names` in the working directory or one above it. */
export function findUpward(names: readonly string[], directory = resolve()): string | undefined {
  const found = names.map((name) => join(directory, name)).find((path) => existsSync(path));
  return found ?? (dirname(directory) === directory ? undefined : findUpward(names, dirname(directory)));
}

/** Adds `.env` to the process's environment, where configs read it. What is already set wins. */
export function loadDotEnv(): void {
  for (const [name, value] of Object.entries(readEnvFile('.env'))) process.env[name] ??= value;
}

/** The environment, then `.env`, then what a running `tidemark dev` has published. */
export function loadSettings(overrides: Env = {}): Env {
  loadDotEnv();
  const given = { ...process.env, ...overrides };
  const devFile = given.DATABASE_URL && given.TEMPORAL_ADDRESS ? undefined : findUpward([DEV_ENV_FILE]);
  if (devFile) {
    for (const [name, value] of Object.entries(readEnvFile(devFile))) process.env[name] ||= value;
  }
  // Templates and containers leave variables empty. To Temporal's client, an empty key is a key, and turns TLS on.
  const isBlank = ([name, value]: [string, string | undefined]): boolean =>
    name.startsWith('TEMPORAL_') && !value?.trim();
  return Object.fromEntries(
    Object.entries({ ...process.env, ...overrides }).filter((entry) => !isBlank(entry)),
  );
}

/** The settings in a file such as `.env`. None if it is absent. */
export function readEnvFile(path: string): Env {
  return existsSync(path) ? parseEnv(new TextDecoder().decode(readFileSync(path))) : {};
}

/** Who is asking, for the record, unless a request says. */
export function defaultActor(env: Env): string {
  try {
    return env.TIDEMARK_ACTOR || userInfo().username;
  } catch {
    // A container's user may have no name.
    return `uid ${process.getuid?.()}`;
  }
}
