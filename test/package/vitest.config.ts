import { defineConfig } from 'vitest/config';

// These install from the registry, so they are kept apart from `npm test`.
export default defineConfig({
  test: { include: ['test/package/*.check.ts'], testTimeout: 600_000, hookTimeout: 600_000 },
});
