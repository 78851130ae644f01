// Compiles the package, copies its assets and bundles the workflows.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: ['ignore', 2, 2] });
cpSync('src', 'dist/src', { recursive: true, filter: (path) => !/\.tsx?$/.test(path) });
chmodSync('dist/src/cli/bin.js', 0o755);

const { code } = await bundleWorkflowCode({
  workflowsPath: resolve('dist/workflows/index.js'),
  logger: new DefaultLogger('ERROR'),
});
// The inline source map names the folder that it was built in.
const withRelativePaths = code.replace(/(?<=base64,)[\w+/=]+\s*$/, (map) =>
  Buffer.from(Buffer.from(map, 'base64').toString().replaceAll(`${resolve()}/`, '')).toString('base64'),
);
writeFileSync('dist/workflow-bundle.js', withRelativePaths);
