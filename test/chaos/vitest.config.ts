import { defineConfig } from 'vitest/config';
import { common } from '../../vitest.config.js';

// The fault test has servers of its own and keeps every core busy, so it runs apart from `npm test`.
export default defineConfig({ test: { ...common, include: ['test/chaos/*.check.ts'] } });
