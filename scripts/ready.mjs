// Installs and builds whatever is out of date, so that every npm script works on a fresh clone.
import { spawnSync } from 'node:child_process';
import { readdirSync, readlinkSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const LOCK = '.ready.lock';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(...args) {
  // Everything goes to stderr, since stdout may be a command's JSON.
  const { status } = spawnSync('npm', args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/** The lock is a link whose target is its holder's process id, since that can be made in one step. */
function tryLock() {
  try {
    symlinkSync(String(process.pid), LOCK);
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  try {
    process.kill(Number(readlinkSync(LOCK)), 0);
  } catch (error) {
    if (error.code === 'ESRCH') rmSync(LOCK, { force: true });
  }
  return false;
}

for (let tries = 1; !tryLock(); tries++) {
  if (tries === 20) console.error(`Waiting for another script's build. If there is none, delete ${LOCK}.`);
  await sleep(100);
}
process.on('exit', () => rmSync(LOCK, { force: true }));

if (changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json')) {
  npm('ci', '--include=dev', '--no-audit', '--no-fund');
}

const builtAt = changedAt('dist/workflow-bundle.js');
const sources = ['src', 'workflows', 'activities', 'scripts', 'examples', 'bench'].flatMap((folder) =>
  (changedAt(folder) ? readdirSync(folder, { recursive: true }) : []).map((file) => `${folder}/${file}`),
);
const inputs = [...sources, 'tsconfig.json', 'package-lock.json'];
if (inputs.some((file) => changedAt(file) > builtAt)) npm('run', '--silent', 'build');
