// Compiles the package, copies its assets and bundles the workflows.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], {
  stdio: ['ignore', 2, 2],
});
if (status !== 0) process.exit(status ?? 1);

// The compiler leaves the output of deleted sources behind, and they would be packed.
for (const path of readdirSync('dist', { recursive: true }).filter((path) => path.includes('/'))) {
  const hasSource = ['$&', '.ts', '.tsx'].some((ending) => existsSync(path.replace(/\.(js|d\.ts)$/, ending)));
  if (!hasSource) rmSync(`dist/${path}`, { recursive: true, force: true });
}
cpSync('src', 'dist/src', { recursive: true, filter: (path) => !/\.tsx?$/.test(path) });
chmodSync('dist/src/cli/bin.js', 0o755);

const { code } = await bundleWorkflowCode({
  // Otherwise every workflow would evaluate these modules and the SDK's anew. None of them keeps any state.
  preloadModules: [resolve('dist/workflows/index.js')],
  workflowsPath: resolve('dist/workflows/index.js'),
  logger: new DefaultLogger('ERROR'),
});
// The SDK insists on a source map, and holds it in memory twice. These workflows take no stacks to map.
const emptyMap = JSON.stringify({
  version: 3,
  file: 'workflow-bundle.js',
  sources: [],
  names: [],
  mappings: '',
});
const bundle = code.replace(/(?<=base64,)[\w+/=]+\s*$/, btoa(emptyMap));
// A worker that starts meanwhile must never see half a bundle.
writeFileSync(`dist/${process.pid}.tmp`, bundle);
renameSync(`dist/${process.pid}.tmp`, 'dist/workflow-bundle.js');
