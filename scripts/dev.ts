import { loadDotEnv } from '../src/project/settings.js';
import { runOnExamples } from './examples.js';

loadDotEnv();
if (!process.env.BILLING_API_URL && !process.env.BILLING_API_KEY) {
  // It reads BILLING_QUOTA as it loads, so it comes after .env.
  const { billingApi } = await import('../examples/billing.js');
  const { startSandbox } = await import('../examples/sandbox/server.js');
  const sandbox = await startSandbox(billingApi);
  Object.assign(process.env, sandbox.env);
  console.error(`Billing data is made up, and comes from the sandbox at ${sandbox.url}.`);
  process.argv.push('--share', ...Object.keys(sandbox.env), 'BILLING_QUOTA');
}
await runOnExamples('dev');
