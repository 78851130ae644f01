import { runOnExamples } from './examples.js';

await runOnExamples('worker');
