// Writes a report of each entry point's public API. With --check, it fails if a report is out of date.
import { mkdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entryPoints = Object.entries(exports).filter(([, { types }]) => types);
const files = entryPoints.map(([, { types }]) => resolve(types));
const isCheck = process.argv.includes('--check');

const configs = entryPoints.map(([path], index) =>
  ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve(),
      mainEntryPointFilePath: files[index],
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions: { module: 'nodenext', skipLibCheck: true }, files } },
      apiReport: {
        enabled: true,
        reportFileName: name + path.slice(1).replace('/', '-'),
        reportFolder: resolve('docs/api-report'),
        reportTempFolder: resolve('node_modules/.cache/api-report'),
        // A type that the API mentions binds us even if it has no exported name.
        includeForgottenExports: true,
      },
    },
  }),
);

mkdirSync('docs/api-report', { recursive: true });
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: files });
for (const config of configs) {
  const { apiReportChanged, errorCount } = Extractor.invoke(config, {
    compilerState,
    localBuild: !isCheck,
    printApiReportDiff: isCheck,
  });
  if (errorCount > 0) process.exitCode = 1;
  if (isCheck && apiReportChanged) {
    console.error("The public API has changed. If that is meant, run 'npm run api' and commit the report.");
    process.exitCode = 1;
  }
}
