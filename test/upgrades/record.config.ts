import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

// The recorder is not a test, but it borrows the tests' servers and helpers.
export default defineConfig({
  test: {
    ...base.test,
    include: ['test/upgrades/record.ts'],
    testTimeout: 600_000,
    env: { OVERWRITE: process.argv.includes('--update') ? 'yes' : '' },
  },
});
