import { fileURLToPath } from 'node:url';
import { main } from '../src/cli/main.js';
import { loadDotEnv } from '../src/project/settings.js';

// This file runs from dist/, while the config is loaded from its source, so that edits show at once.
const EXAMPLES_CONFIG = fileURLToPath(new URL('../../examples/tidemark.config.ts', import.meta.url));

/** Runs the CLI with `words` and the script's arguments, on the examples unless another config is named. */
export function runOnExamples(...words: string[]): Promise<never> {
  loadDotEnv();
  process.env.TIDEMARK_CONFIG ||= EXAMPLES_CONFIG;
  process.env.TIDEMARK_COMMAND ||= 'npm run client --';
  return main([...words, ...process.argv.slice(2)]);
}
