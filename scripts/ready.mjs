// Installs and builds whatever is out of date, so that every npm script works on a fresh clone.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(...args) {
  // Everything goes to stderr, since stdout may be a command's JSON.
  const { status } = spawnSync('npm', args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json')) npm('ci');

const builtAt = changedAt('dist/workflow-bundle.js');
const sources = ['src', 'workflows', 'activities', 'scripts', 'examples', 'bench'].flatMap((folder) =>
  (changedAt(folder) ? readdirSync(folder, { recursive: true }) : []).map((file) => `${folder}/${file}`),
);
if (sources.some((file) => changedAt(file) > builtAt)) npm('run', '--silent', 'build');
