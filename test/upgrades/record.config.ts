import { defineConfig } from 'vitest/config';
import { onServers } from '../../vitest.config.js';

// The recorder is not a test, but it borrows the tests' servers and helpers.
export default defineConfig({
  test: {
    ...onServers,
    include: ['test/upgrades/record.ts'],
    testTimeout: 600_000,
    env: { OVERWRITE: process.argv.includes('--update') ? 'yes' : '' },
  },
});
