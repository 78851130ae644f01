import { describeError } from '../src/core/errors.js';
import { withLifetime } from '../src/local/index.js';
import { tellStory } from './demo/story.js';

await withLifetime((lifetime) => {
  lifetime.signal.addEventListener('abort', () => {
    console.error('\nInterrupted. Stopping the servers…');
    process.exitCode = 130;
  });
  return tellStory(lifetime);
}).catch((error: unknown) => {
  console.error(`The demo failed: ${describeError(error)}`);
  process.exitCode = 1;
});
